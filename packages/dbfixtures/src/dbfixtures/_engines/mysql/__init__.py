"""MySQL and MariaDB.

Neither can copy a database, so a golden has a template: its definitions as text, and a plain copy
of each table's rows in a database of its own. A reset learns from the server which rows may differ
from the template's, and copies those back.
"""

from dbfixtures._errors import DatabaseError

try:
    import pymysql  # noqa: F401
except ImportError as error:
    raise DatabaseError(
        "MySQL and MariaDB need PyMySQL, which the extra 'mysql' brings: pip install 'pymysql[rsa]'"
    ) from error
