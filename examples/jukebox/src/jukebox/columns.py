"""The column types about which MySQL needs to be told more. The revisions use them too."""

from sqlalchemy import Dialect, LargeBinary, String, TypeDecorator
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

# A unique key holds 768 characters there: a path, an artist and an album, or a playlist's names.
LONGEST_PATH = 768
LONGEST_TAG = 384
LONGEST_NAME = 256

Picture = LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")


class Exact(TypeDecorator[str]):
    """Text that equals only itself. By default, MySQL ignores case and trailing spaces."""

    impl = String
    cache_ok = True

    def __init__(self, longest: int) -> None:
        super().__init__()
        self.longest = longest

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[str]:
        if dialect.name not in ("mysql", "mariadb"):
            return String()
        is_mariadb = getattr(dialect, "is_mariadb", False)
        return String(self.longest, "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin")
