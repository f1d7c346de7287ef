"""Reading what a server has outside any database, with the SQL that would put each part back."""

import time
from dataclasses import dataclass, field

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.shared.authors import Place


@dataclass(frozen=True)
class Fact:
    """Two facts are equal if they say the same of the same thing."""

    rank: int = field(compare=False)
    """A fact may rest on those of a lower rank, as a membership rests on two roles."""
    kind: str
    identity: str = field(compare=False)
    """Tells it from the others of its kind, and stays the same when it is renamed."""
    name: str
    value: str = field(repr=False)
    catalog: int | None = field(compare=False)
    """The file node of the catalog that holds it."""
    ctid: str | None = field(compare=False)
    restore: str | None = field(compare=False, repr=False)
    remove: str | None = field(compare=False)
    role: int | None = field(compare=False)
    """The role whose sessions it bears on. With 0, it bears on everybody's."""

    @property
    def place(self) -> Place | None:
        return (self.catalog, self.ctid) if self.catalog and self.ctid else None


Facts = dict[tuple[str, str], Fact]

CONFIGURED = ("configuration", "setting in force")
"""The kinds of fact that come from the server's files."""

_RELOADS_WITHIN = 5.0
_LOADED = "SELECT pg_conf_load_time()::text"
IS_OURS = "datname ~ '^dbfixtures_[cgkr]_'"
_THEIR_DATABASES = f"(SELECT ctid, * FROM pg_database WHERE NOT {IS_OURS})"

# Each part gives a Fact's fields from `kind` on, with the catalog's name in place of its file node.
_ROLES = """
SELECT 'role', oid::text, quote_ident(rolname), options, 'pg_authid', {ctid},
    format('ALTER ROLE %I %s', rolname, options),
    format('{disown} DROP ROLE %1$I', rolname), oid
FROM {roles}, concat_ws(' ',
    CASE WHEN rolsuper THEN 'SUPERUSER' ELSE 'NOSUPERUSER' END,
    CASE WHEN rolinherit THEN 'INHERIT' ELSE 'NOINHERIT' END,
    CASE WHEN rolcreaterole THEN 'CREATEROLE' ELSE 'NOCREATEROLE' END,
    CASE WHEN rolcreatedb THEN 'CREATEDB' ELSE 'NOCREATEDB' END,
    CASE WHEN rolcanlogin THEN 'LOGIN' ELSE 'NOLOGIN' END,
    CASE WHEN rolreplication THEN 'REPLICATION' ELSE 'NOREPLICATION' END,
    CASE WHEN rolbypassrls THEN 'BYPASSRLS' ELSE 'NOBYPASSRLS' END,
    'CONNECTION LIMIT', rolconnlimit, 'PASSWORD', quote_nullable(rolpassword),
    'VALID UNTIL', quote_literal(coalesce(rolvaliduntil, 'infinity'))
) options
"""
_DISOWN = "REASSIGN OWNED BY %1$I TO CURRENT_USER; DROP OWNED BY %1$I;"
_MEMBERSHIPS = """
SELECT 'membership', concat_ws(' ', roleid, member, grantor),
    format('of %s in %s', member::regrole, roleid::regrole), options, 'pg_auth_members', ctid::text,
    format('%s; GRANT %s TO %s %s GRANTED BY %s',
        revoke, roleid::regrole, member::regrole, options, grantor::regrole),
    revoke, CASE WHEN options !~ 'INHERIT false, SET false' THEN member END
FROM pg_auth_members, concat({options}) options,
    format('REVOKE %s FROM %s GRANTED BY %s', roleid::regrole, member::regrole, grantor::regrole)
        revoke
"""
_OPTIONS_BEFORE_16 = "CASE WHEN admin_option THEN 'WITH ADMIN OPTION' END"
_OPTIONS = """
'WITH ADMIN ', admin_option::text, ', INHERIT ', inherit_option::text, ', SET ', set_option::text
"""
# FROM CURRENT, because SET TO would take a list such as a search_path for one name.
_SETTINGS = f"""
SELECT 'setting', concat_ws(' ', setdatabase, setrole, key), format('%s of %s', key, target),
    setting, 'pg_db_role_setting', s.ctid::text,
    format('SELECT set_config(%L, %L, true); ALTER %s SET %I FROM CURRENT',
        key, substr(setting, length(key) + 2), target, key),
    format('ALTER %s RESET %I', target, key), CASE WHEN setdatabase = 0 THEN setrole END
FROM pg_db_role_setting s LEFT JOIN {_THEIR_DATABASES} d ON d.oid = setdatabase,
    unnest(setconfig) setting, split_part(setting, '=', 1) key,
    concat('ROLE ', coalesce(nullif(setrole, 0)::regrole::text, 'ALL'),
        ' IN DATABASE ' || quote_ident(datname)) target
WHERE setdatabase = 0 OR datname IS NOT NULL
"""
_TABLESPACES = """
SELECT 'tablespace', oid::text, quote_ident(spcname), ROW(spcowner, spcacl, spcoptions)::text,
    'pg_tablespace', ctid::text, NULL, format('DROP TABLESPACE %I', spcname), NULL
FROM pg_tablespace
"""
_DATABASES = f"""
SELECT 'database', oid::text, quote_ident(datname),
    ROW(datdba, datistemplate, datallowconn, datconnlimit, dattablespace, datacl)::text,
    'pg_database', ctid::text, NULL, format('DROP DATABASE %I WITH (FORCE)', datname), NULL
FROM {_THEIR_DATABASES} d
"""
_COMMENTS = f"""
SELECT 'comment', concat_ws(' ', classoid, objoid), 'on ' || target, description,
    'pg_shdescription', c.ctid::text,
    format('COMMENT ON %s IS %L', target, description), format('COMMENT ON %s IS NULL', target),
    NULL
FROM pg_shdescription c, pg_identify_object(classoid, objoid, 0) o,
    concat(o.type, ' ', o.identity) target
WHERE classoid <> 'pg_database'::regclass OR objoid IN (SELECT oid FROM {_THEIR_DATABASES} d)
"""
_LABELS = f"""
SELECT 'security label', concat_ws(' ', classoid, objoid, provider), 'on ' || target, label,
    'pg_shseclabel', l.ctid::text,
    format('SECURITY LABEL FOR %I ON %s IS %L', provider, target, label),
    format('SECURITY LABEL FOR %I ON %s IS NULL', provider, target), NULL
FROM pg_shseclabel l, pg_identify_object(classoid, objoid, 0) o,
    concat(o.type, ' ', o.identity) target
WHERE classoid <> 'pg_database'::regclass OR objoid IN (SELECT oid FROM {_THEIR_DATABASES} d)
"""
_PARAMETER_GRANTS = """
SELECT 'grant', concat_ws(' ', parname, grantee, grantor, privilege_type), what || ' TO ' || who,
    is_grantable::text, 'pg_parameter_acl', ctid::text,
    format('REVOKE %1$s FROM %2$s; GRANT %1$s TO %2$s %3$s',
        what, who, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END),
    format('REVOKE %s FROM %s', what, who), grantee
FROM pg_parameter_acl, aclexplode(paracl),
    format('%s ON PARAMETER %I', privilege_type, parname) what,
    concat(coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')) who
WHERE grantee <> 10  -- The first superuser is listed whenever anybody is.
"""
# A subscription has an origin named after it, and a clone's subscriptions end with the clone.
_ORIGINS = """
SELECT 'replication origin', roname, roname, '', 'pg_replication_origin', ctid::text,
    format('SELECT pg_replication_origin_create(%L)', roname),
    format('SELECT pg_replication_origin_drop(%L)', roname), NULL
FROM pg_replication_origin WHERE roname !~ '^pg_'
"""
_SUBSCRIPTIONS = f"""
SELECT 'subscription', concat_ws(' ', subdbid, subname), subname::text, subenabled::text,
    NULL, NULL, NULL, NULL, NULL
FROM pg_subscription WHERE subdbid IN (SELECT oid FROM {_THEIR_DATABASES} d)
"""
_SLOTS = f"""
SELECT 'replication slot', slot_name::text, slot_name::text, '', NULL, NULL, NULL, NULL, NULL
FROM pg_replication_slots
WHERE NOT temporary AND (datoid IS NULL OR datoid IN (SELECT oid FROM {_THEIR_DATABASES} d))
"""
_IN_FORCE = """
SELECT 'setting in force', name, name, reset_val, NULL, NULL, NULL, NULL, 0
FROM pg_settings WHERE source = 'configuration file'
"""
# The file spells a list or a backslash in another way than the command does.
_ALTER_SYSTEM = r"""
SELECT 'configuration', key, key || ' of ALTER SYSTEM', line, NULL, NULL,
    CASE WHEN line !~ '[,"\\]' THEN 'ALTER SYSTEM SET ' || line END,
    'ALTER SYSTEM RESET ' || key, 0
FROM regexp_split_to_table(pg_read_file('postgresql.auto.conf', 0, 1000000, true), '\n') line,
    split_part(line, ' ', 1) key
WHERE line ~ '^\w'
"""


def _query_for(admin: Admin) -> str:
    """Return the query for all that this role may see on this version."""
    parts = [
        _ROLES.format(roles="pg_authid", ctid="ctid::text", disown=_DISOWN)
        if admin.superuser
        else _ROLES.format(roles="pg_roles", ctid="NULL", disown=""),
        _MEMBERSHIPS.format(options=_OPTIONS if admin.version >= 160000 else _OPTIONS_BEFORE_16),
        *(_TABLESPACES, _DATABASES, _SETTINGS, _COMMENTS, _LABELS),
        *(_ORIGINS, _SUBSCRIPTIONS, _SLOTS),
        *([_PARAMETER_GRANTS] if admin.version >= 150000 else []),
        *([_ALTER_SYSTEM] if admin.superuser else []),
    ]
    return _union(parts)


def _union(parts: list[str]) -> str:
    return " UNION ALL ".join(
        f"SELECT {rank}, a, b, c, d, pg_relation_filenode(e::text::regclass), f::text, g::text, "
        f"h::text, i::oid FROM ({part}) AS part (a, b, c, d, e, f, g, h, i)"
        for rank, part in enumerate(parts)
    )


class FactReader:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._query = _query_for(admin)
        self._loaded: object = None
        self._in_force: Facts = {}

    def read(self) -> Facts:
        # pg_settings is slow to read, and changes only when the configuration is loaded.
        if (loaded := self._admin.ask(_LOADED)) != self._loaded:
            self._in_force, self._loaded = self._facts(_union([_IN_FORCE])), loaded
        return self._facts(self._query) | self._in_force

    def reload(self) -> None:
        """Have the server read its configuration again, and wait until new sessions will see it."""
        before, deadline = self._admin.ask(_LOADED), time.monotonic() + _RELOADS_WITHIN
        self._admin.run("SELECT pg_reload_conf()")
        while self._admin.ask(_LOADED) == before and time.monotonic() < deadline:
            time.sleep(0.001)

    def _facts(self, query: str) -> Facts:
        return {(row[1], row[2]): Fact(*row) for row in self._admin.ask(query)}
