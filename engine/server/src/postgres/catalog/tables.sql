-- The catalog's tables that describe the model. They are made from two others, which are then dropped:
-- `fields` has a row for each column that the user may read, and `owner` has the user's name.

create or replace table pg_type as
select * from pg_type where typnamespace = 11 and typtype <> 'c';

create or replace table pg_namespace as
select column1::int as oid, column2 as nspname, 10::int as nspowner, null::text[] as nspacl
from (values (11, 'pg_catalog'), (2200, 'public'), (2201, 'cubes'), (2202, 'information_schema'));

create or replace table pg_roles as
select 10::int as oid, name as rolname, false as rolsuper, true as rolinherit, false as rolcreaterole,
    false as rolcreatedb, true as rolcanlogin, false as rolreplication, -1::int as rolconnlimit,
    null::text as rolpassword, null::timestamp as rolvaliduntil, false as rolbypassrls, null::text[] as rolconfig
from owner;

create or replace table pg_database as
select 1::int as oid, 'ashlar' as datname, 10::int as datdba, 6::int as encoding, 'c' as datlocprovider,
    false as datistemplate, true as datallowconn, -1::int as datconnlimit, 1663::int as dattablespace,
    'C' as datcollate, 'C' as datctype, null::text as daticulocale, null::text as daticurules, null::text[] as datacl;

create or replace table pg_class as
select f.table_oid as oid, f.table_name as relname, n.oid as relnamespace, 0::int as reltype, 0::int as reloftype,
    10::int as relowner, 0::int as relam, 0::int as relfilenode, 0::int as reltablespace, 0::int as relpages,
    -1::real as reltuples, 0::int as reltoastrelid, false as relhasindex, false as relisshared,
    'p' as relpersistence, 'r' as relkind, count(*)::smallint as relnatts, 0::smallint as relchecks,
    false as relhasrules, false as relhastriggers, false as relhassubclass, false as relrowsecurity,
    false as relforcerowsecurity, true as relispopulated, 'd' as relreplident, false as relispartition,
    null::text[] as relacl, null::text[] as reloptions, null::text as relpartbound
from fields f join pg_namespace n on n.nspname = f.table_schema
group by f.table_oid, f.table_name, n.oid;

create or replace table pg_attribute as
select f.table_oid as attrelid, f.name as attname, f.type_oid as atttypid, t.typlen as attlen,
    f.place::smallint as attnum, f.modifier as atttypmod, 0::smallint as attndims, t.typbyval as attbyval,
    t.typalign as attalign, t.typstorage as attstorage, '' as attcompression, not f.nullable as attnotnull,
    false as atthasdef, false as atthasmissing, '' as attidentity, '' as attgenerated, false as attisdropped,
    true as attislocal, 0::smallint as attinhcount, t.typcollation as attcollation, -1::smallint as attstattarget,
    null::text[] as attacl, null::text[] as attoptions, null::text[] as attfdwoptions
from fields f join pg_type t on t.oid = f.type_oid;

create or replace table pg_tables as
select distinct table_schema as schemaname, table_name as tablename, owner.name as tableowner,
    null::text as tablespace, false as hasindexes, false as hasrules, false as hastriggers, false as rowsecurity
from fields, owner;

create schema information_schema;

create table information_schema.schemata as
select 'ashlar' as catalog_name, nspname as schema_name, owner.name as schema_owner from pg_namespace, owner;

create table information_schema.tables as
select distinct 'ashlar' as table_catalog, table_schema, table_name, 'BASE TABLE' as table_type,
    'NO' as is_insertable_into
from fields;

create table information_schema.columns as
select 'ashlar' as table_catalog, table_schema, table_name, name as column_name, place as ordinal_position,
    null::text as column_default, case when nullable then 'YES' else 'NO' end as is_nullable,
    format_type(type_oid, -1) as data_type, null::int as character_maximum_length,
    case when modifier >= 0 then (modifier - 4) / 65536 end::int as numeric_precision,
    case when modifier >= 0 then (modifier - 4) % 65536 end::int as numeric_scale,
    case when typname = 'timestamptz' then 6 end::int as datetime_precision, null::text as collation_name,
    'pg_catalog' as udt_schema, typname as udt_name, 'NO' as is_identity, 'NEVER' as is_generated,
    'NO' as is_updatable
from fields join pg_type on pg_type.oid = type_oid;

drop table fields;

drop table owner
