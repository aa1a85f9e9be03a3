-- Prints, for each expression, the first row where `ours` differs from PostgreSQL.

create function pg_temp.difference(expression text, n int, failed bool, ours text) returns text
language plpgsql as $$
declare
    theirs text;
    type text;
    same bool;
begin
    begin
        execute format('select v::text, pg_typeof(v)::text from (select %s as v from sample where n = $1) s', expression)
            into theirs, type using n;
    exception when data_exception then
        return case when not failed then format('%L, but PostgreSQL says: %s', ours, sqlerrm) end;
    when others then
        return sqlerrm;
    end;
    if failed then
        return format('an error, but PostgreSQL gives %L', theirs);
    elsif ours is not distinct from theirs then
        return null;
    elsif type not in ('text', 'json') then
        execute format('select $1::%s = $2::%1$s', type) into same using ours, theirs;
    end if;
    -- Libraries differ in the last digit of functions such as `ln`, and quotients in their scale.
    if not same and expression like '%/* about */' then
        same := abs(ours::numeric - theirs::numeric) <= 1e-13 * greatest(abs(theirs::numeric), 0.01);
    end if;
    return case when same is not true then format('%L, but PostgreSQL gives %L', ours, theirs) end;
end $$;

select distinct on (entry) format(E'%s\n  gives %s\n  for %s', expression, difference, (
    select json_object_agg(key, value) from json_each(to_json(sample)) where expression ~ ('\m' || key || '\M')
))
from expressions cross join sample left join ours using (entry, n),
    pg_temp.difference(expression, n, ours.entry is null, result) as difference
where difference is not null
order by entry, n;
