"""The values of options that several commands have."""

import argparse


def login(text: str) -> tuple[str, str]:
    user, _, password = text.partition(":")
    if not (user and password):
        raise argparse.ArgumentTypeError("give USER:PASSWORD")
    return user, password
