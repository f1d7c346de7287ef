-- Every part of a database's schema, as (name, definition, the table that it belongs to).
-- No OID, file name or statistic may appear, so that equal schemas give equal text anywhere.
WITH space AS (
    SELECT oid, nspname, nspowner, nspacl FROM pg_namespace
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
), packaged AS (  -- What an extension's version stands for.
    SELECT classid, objid FROM pg_depend WHERE deptype = 'e'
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
UNION ALL  -- A constraint's own triggers have OIDs in their names.
SELECT 'override of constraint triggers on ' || name,
    string_agg(concat_ws(' ', conname, tgfoid::regproc, tgenabled), E'\n'
        ORDER BY conname, tgfoid::regproc::text, tgenabled), owner
FROM pg_trigger JOIN owned ON owned.oid = tgrelid JOIN pg_constraint c ON c.oid = tgconstraint
WHERE tgisinternal AND tgenabled <> 'O' GROUP BY name, owner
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
SELECT 'schema ' || nspname, concat((
    SELECT string_agg(line, E'\n' ORDER BY line COLLATE "C") FROM (
        SELECT concat_ws(' ', 'GRANT', privilege_type, 'TO',
            CASE grantee WHEN 0 THEN 'PUBLIC' WHEN nspowner THEN 'OWNER' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) AS line
        FROM aclexplode(coalesce(nspacl, acldefault('n', nspowner)))) AS grants)), NULL
FROM space
UNION ALL  -- Through JSON, as the columns differ between versions.
SELECT 'collation ' || nspname || '.' || collname,
    jsonb_strip_nulls(to_jsonb(c) - '{oid,collname,collnamespace,collowner,collversion}'::text[])::text, NULL
FROM pg_collation c JOIN space ON space.oid = collnamespace
WHERE (c.tableoid, c.oid) NOT IN (TABLE packaged)
UNION ALL  -- A cast has no schema; those that are built in have the lowest OIDs.
SELECT 'cast from ' || castsource::regtype::text || ' to ' || casttarget::regtype::text,
    concat_ws(' ', castfunc::regprocedure, castcontext, castmethod), NULL
FROM pg_cast WHERE oid >= 16384 AND (tableoid, oid) NOT IN (TABLE packaged)
UNION ALL
SELECT 'operator ' || o.oid::regoperator::text, concat_ws(' ', oprcode::regprocedure, oprcom::regoperator,
    oprnegate::regoperator, oprrest, oprjoin, oprcanmerge, oprcanhash), NULL
FROM pg_operator o JOIN space ON space.oid = oprnamespace
WHERE (o.tableoid, o.oid) NOT IN (TABLE packaged)
UNION ALL
SELECT 'text search configuration ' || c.oid::regconfig::text, concat_ws(E'\n',
    (SELECT prsname FROM pg_ts_parser WHERE oid = cfgparser),
    (SELECT string_agg(maptokentype || ' ' || mapdict::regdictionary::text, E'\n' ORDER BY maptokentype, mapseqno)
        FROM pg_ts_config_map WHERE mapcfg = c.oid)), NULL
FROM pg_ts_config c JOIN space ON space.oid = cfgnamespace
UNION ALL
SELECT 'text search dictionary ' || d.oid::regdictionary::text,
    concat_ws(' ', (SELECT tmplname FROM pg_ts_template WHERE oid = dicttemplate), dictinitoption), NULL
FROM pg_ts_dict d JOIN space ON space.oid = dictnamespace
UNION ALL
SELECT 'publication ' || pubname, concat_ws(E'\n', to_jsonb(p) - '{oid,pubname,pubowner}'::text[],
    (SELECT string_agg((to_jsonb(t) - 'pubname')::text, E'\n' ORDER BY schemaname, tablename)
        FROM pg_publication_tables t WHERE t.pubname = p.pubname)), NULL
FROM pg_publication p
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
