import { words } from "../words.ts";

/** Built-in functions that compute from their arguments, and read no table, file or setting that is not granted. */
export const HARMLESS_FUNCTIONS = words(`
  any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every json_agg
  json_object_agg jsonb_agg jsonb_object_agg max min mode percentile_cont percentile_disc range_agg regr_intercept
  regr_r2 regr_slope stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance

  cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

  abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div exp floor gcd lcm ln log log10 mod pi pow power
  radians random round scale sign sin sqrt tan trim_scale trunc width_bucket

  ascii bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to decode encode format
  get_bit get_byte initcap is_normalized left length like_escape lower lpad ltrim md5 normalize octet_length overlay
  position quote_ident quote_literal quote_nullable regexp_count regexp_instr regexp_like regexp_match regexp_matches
  regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim
  sha224 sha256 sha384 sha512 similar_to_escape split_part starts_with string_to_array string_to_table strpos substr
  substring to_char to_hex to_number translate upper

  age clock_timestamp date_bin date_part date_trunc extract isfinite justify_days justify_hours justify_interval
  make_date make_interval make_time make_timestamp make_timestamptz now overlaps statement_timestamp timezone to_date
  to_timestamp transaction_timestamp

  array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position array_positions
  array_prepend array_remove array_replace array_to_string array_upper cardinality generate_series generate_subscripts
  trim_array unnest

  array_to_json json_array_elements json_array_elements_text json_array_length json_build_array json_build_object
  json_each json_each_text json_extract_path json_extract_path_text json_object json_object_keys json_populate_record
  json_populate_recordset json_strip_nulls json_to_record json_to_recordset json_typeof jsonb_array_elements
  jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
  jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_keys jsonb_path_exists
  jsonb_path_match jsonb_path_query jsonb_path_query_array jsonb_path_query_first jsonb_populate_record
  jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof
  row_to_json to_json to_jsonb

  daterange int4range int8range isempty lower_inc lower_inf numrange tsrange tstzrange upper_inc upper_inf

  phraseto_tsquery plainto_tsquery setweight to_tsquery to_tsvector ts_headline ts_rank ts_rank_cd websearch_to_tsquery

  bool date float4 float8 int2 int4 int8 name oid text family host masklen network area height width

  current_database current_schema current_schemas currval gen_random_uuid lastval num_nonnulls num_nulls
  pg_advisory_unlock_all pg_backend_pid pg_client_encoding pg_column_size pg_is_in_recovery pg_size_pretty pg_typeof
  uuidv4 uuidv7 version`);

/** What the parser cannot know by itself. It is read from the server at the start of each session. */
export interface DatabaseFacts {
  /** The one schema on the search path, after pg_catalog. */
  schema: string;
  isUtf8: boolean;
  /** Functions on the path that take one argument: Postgres runs `(value).name` as `name(value)`. */
  takingOneValue: ReadonlySet<string>;
  /** Those of them that can take a row: Postgres runs `table.name` as `name(table)`. */
  takingOneRow: ReadonlySet<string>;
  /** Functions in `schema` that come from no extension. A call to a built-in of the same name may reach them. */
  userDefined: ReadonlySet<string>;
}

/** A row for each function on the search path: its name, and whether it belongs in each set above. */
export const FUNCTION_FACTS_QUERY = `
  select p.proname, one.value,
    one.value and (t.typtype in ('c', 'd') or t.typname in
      ('record', 'any', 'anyelement', 'anynonarray', 'anycompatible', 'anycompatiblenonarray')
      or p.provariadic <> 0 and t.typnamespace <> 'pg_catalog'::regnamespace),
    own.value
  from pg_proc p
    join pg_namespace n on n.oid = p.pronamespace and n.nspname = any (current_schemas(true))
    left join pg_type t on t.oid = p.proargtypes[0],
    lateral (select p.pronargs >= 1 and p.pronargs - p.pronargdefaults <= 1 as value) one,
    lateral (select n.nspname <> 'pg_catalog' and not exists (
      select from pg_depend d where d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e'
    ) as value) own
  where one.value or own.value`;
