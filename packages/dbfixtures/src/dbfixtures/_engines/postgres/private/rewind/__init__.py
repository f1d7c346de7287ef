"""Restoring a private server's database in place, page by page, while its sessions stay open."""
