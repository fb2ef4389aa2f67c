// The part of the system catalog that says how tables are defined. Left out is whatever holds values from rows
// (pg_stats), logins (pg_authid, pg_user_mapping), settings, function bodies or other sessions' statements.
import { words } from "../words.ts";

export const CATALOG_TABLES: ReadonlyMap<string, ReadonlySet<string>> = new Map([
  [
    "pg_catalog",
    words(`
      pg_am pg_attrdef pg_attribute pg_cast pg_class pg_collation pg_constraint pg_database pg_depend pg_description
      pg_enum pg_extension pg_index pg_indexes pg_inherits pg_matviews pg_namespace pg_opclass pg_partitioned_table
      pg_policy pg_publication pg_publication_namespace pg_publication_rel pg_range pg_rewrite pg_sequence
      pg_statistic_ext pg_tables pg_tablespace pg_timezone_names pg_trigger pg_type pg_views`),
  ],
  [
    "information_schema",
    words(`
      check_constraints columns constraint_column_usage key_column_usage referential_constraints schemata sequences
      table_constraints tables views`),
  ],
]);

export const CATALOG_FUNCTIONS = words(`
  col_description format_type has_column_privilege has_schema_privilege has_table_privilege obj_description
  pg_collation_is_visible pg_encoding_to_char pg_get_constraintdef pg_get_expr pg_get_indexdef
  pg_get_partition_constraintdef pg_get_partkeydef pg_get_ruledef pg_get_serial_sequence
  pg_get_statisticsobjdef_columns pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_indexes_size
  pg_partition_ancestors pg_relation_is_publishable pg_relation_size pg_table_is_visible pg_table_size
  pg_total_relation_size pg_type_is_visible shobj_description to_regclass to_regtype`);

/** psql's `\d` contains this. The rest of pg_roles stays closed, since a role's settings can hold secrets. */
export const ROLE_NAMES_QUERY = "select rolname from pg_catalog.pg_roles where oid = any (pol.polroles) order by 1";
