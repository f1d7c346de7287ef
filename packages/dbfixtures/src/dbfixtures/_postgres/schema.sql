-- Every part of a database's schema, as (name, definition, the table that it belongs to).
-- No OID, file name or statistic may appear, so that equal schemas give equal text anywhere.
WITH space AS (
    SELECT oid, nspname, nspacl FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), relation AS (
    SELECT c.*, CASE WHEN nspname = 'public' THEN relname::text ELSE nspname || '.' || relname END AS name
    FROM pg_class c JOIN space ON space.oid = relnamespace
), owned AS (  -- A partition answers to its root, and a sequence to the table of its column.
    SELECT r.*, coalesce(
        (SELECT name FROM relation WHERE oid = pg_partition_root(r.oid) AND r.relispartition),
        (SELECT t.name FROM pg_depend JOIN relation t ON t.oid = refobjid
            WHERE r.relkind = 'S' AND classid = 'pg_class'::regclass AND objid = r.oid
            AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')),
        r.name) AS owner
    FROM relation r
)
SELECT CASE relkind WHEN 'v' THEN 'view ' WHEN 'm' THEN 'materialized view '
        WHEN 'c' THEN 'composite type ' ELSE 'table ' END || name,
    concat_ws(E'\n',
        (SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                CASE WHEN attnotnull THEN 'NOT NULL' END,
                CASE WHEN attgenerated <> '' THEN 'GENERATED' END,
                'DEFAULT ' || pg_get_expr(adbin, adrelid),
                'IDENTITY ' || nullif(attidentity::text, ''),
                'COLLATE ' || (SELECT collname FROM pg_collation
                    WHERE oid = attcollation AND collname <> 'default'),
                'GRANTS ' || attacl::text, 'COMMENT ' || col_description(attrelid, attnum)
            ), E'\n' ORDER BY attnum)
            FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
            WHERE attrelid = owned.oid AND attnum > 0 AND NOT attisdropped),
        CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) END,
        CASE WHEN relkind = 'f' THEN 'FOREIGN' END,
        CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END,
        CASE WHEN relrowsecurity THEN 'ROW SECURITY' END,
        CASE WHEN relforcerowsecurity THEN 'FORCED' END,
        'PARTITION BY ' || pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
        'INHERITS ' || (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno)
            FROM pg_inherits WHERE inhrelid = owned.oid),
        'WITH ' || reloptions::text, 'REPLICA IDENTITY ' || nullif(relreplident::text, 'd'),
        'GRANTS ' || relacl::text, 'COMMENT ' || obj_description(oid, 'pg_class')),
    owner
FROM owned WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'c')
UNION ALL
SELECT 'sequence ' || name, concat_ws(' ', seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax,
    seqcache, seqcycle, relacl), owner
FROM owned JOIN pg_sequence ON seqrelid = oid
UNION ALL
SELECT 'index ' || i.name, pg_get_indexdef(indexrelid) || CASE WHEN indisvalid THEN '' ELSE ' INVALID' END,
    t.owner
FROM pg_index JOIN relation i ON i.oid = indexrelid JOIN owned t ON t.oid = indrelid
UNION ALL
SELECT 'constraint ' || conname || ' on ' || name, pg_get_constraintdef(c.oid), owner
FROM pg_constraint c JOIN owned ON owned.oid = conrelid WHERE contype <> 'n'
UNION ALL
SELECT 'trigger ' || tgname || ' on ' || name, pg_get_triggerdef(t.oid) || ' ' || tgenabled::text, owner
FROM pg_trigger t JOIN owned ON owned.oid = tgrelid WHERE NOT tgisinternal
UNION ALL
SELECT 'rule ' || rulename || ' on ' || name, pg_get_ruledef(r.oid) || ' ' || ev_enabled::text, owner
FROM pg_rewrite r JOIN owned ON owned.oid = ev_class WHERE rulename <> '_RETURN'
UNION ALL
SELECT 'policy ' || polname || ' on ' || name, concat_ws(' ', polcmd, polpermissive, polroles::regrole[],
    'USING ' || pg_get_expr(polqual, polrelid), 'CHECK ' || pg_get_expr(polwithcheck, polrelid)), owner
FROM pg_policy JOIN owned ON owned.oid = polrelid
UNION ALL
SELECT 'function ' || p.oid::regprocedure::text, concat_ws(E'\n', CASE WHEN prokind = 'a'
    THEN (SELECT concat_ws(' ', aggtransfn, aggfinalfn, agginitval) FROM pg_aggregate WHERE aggfnoid = p.oid)
    ELSE pg_get_functiondef(p.oid) END, proacl), NULL
FROM pg_proc p JOIN space ON space.oid = pronamespace
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
UNION ALL
SELECT 'type ' || t.oid::regtype::text, concat_ws(E'\n', typtype,
    (SELECT string_agg(quote_literal(enumlabel), E'\n' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
    format_type(nullif(typbasetype, 0), typtypmod), typnotnull, typdefault,
    (SELECT string_agg(pg_get_constraintdef(oid), E'\n' ORDER BY conname) FROM pg_constraint WHERE contypid = t.oid),
    (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid)), NULL
FROM pg_type t JOIN space ON space.oid = typnamespace WHERE typtype IN ('e', 'd', 'r')
UNION ALL
SELECT 'schema ' || nspname, CASE WHEN nspname = 'public' THEN '' ELSE concat(nspacl) END, NULL FROM space
UNION ALL
SELECT 'extension ' || extname, extversion, NULL FROM pg_extension
UNION ALL
SELECT 'event trigger ' || evtname, concat_ws(' ', evtevent, evtfoid::regproc, evtenabled, evttags), NULL
FROM pg_event_trigger
UNION ALL
SELECT 'statistics ' || stxnamespace::regnamespace::text || '.' || stxname, pg_get_statisticsobjdef(s.oid), owner
FROM pg_statistic_ext s JOIN owned ON owned.oid = stxrelid
UNION ALL
SELECT concat_ws(' ', 'default privileges', defaclrole::regrole, nullif(defaclnamespace, 0)::regnamespace,
    defaclobjtype), defaclacl::text, NULL
FROM pg_default_acl
