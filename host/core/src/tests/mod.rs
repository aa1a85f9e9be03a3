mod casts;
mod columns;

use columns::{any_type, any_values, column};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::types::{flatten, unflatten};
use crate::{Builder, Column, Field, Type, Value, arrow_type, to_arrow, view};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Unlike `==`, this takes NaN for NaN and tells 0 from -0.
#[track_caller]
fn assert_holds(column: &Column<'_>, values: &[Value<'_>]) {
    assert_eq!(format!("{:?}", Vec::from_iter(column.values())), format!("{values:?}"));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_type_comes_back_from_its_name_and_from_its_flat_form(ty in any_type(), nullable: bool) {
        prop_assert_eq!(&ty.to_string().parse::<Type>().unwrap(), &ty);
        let fields = vec![Field { name: "a".into(), ty, nullable }];
        prop_assert_eq!(unflatten(flatten(&fields)), Ok(fields));
    }

    #[test]
    fn values_come_back_from_their_text_and_their_json((ty, values) in any_values()) {
        let (mut from_text, mut from_json) = (Builder::new(&ty), Builder::new(&ty));
        for value in &values {
            match value {
                Value::Null => from_text.push_null(),
                _ => from_text.push_text(&value.to_string()).unwrap(),
            }
            let mut json = Vec::new();
            value.write_json(&mut json);
            from_json.push_json(str::from_utf8(&json).unwrap()).unwrap();
        }
        assert_holds(&from_text.finish(), &values);
        assert_holds(&from_json.finish(), &values);
    }

    #[test]
    fn the_view_of_a_slice_holds_its_rows_and_nothing_else((ty, values) in any_values(), ends: [Index; 2]) {
        let [a, b] = ends.map(|end| end.index(values.len() + 1));
        let (start, rows) = (a.min(b), &values[a.min(b)..a.max(b)]);
        let slice = to_arrow(column(&ty, &values)).slice(start, rows.len());
        let buffers = view(&slice, &ty).into_buffers();
        for (viewed, alone) in buffers.iter().zip(column(&ty, rows).into_buffers()) {
            prop_assert_eq!((viewed.len, viewed.values.len(), &viewed.offsets), (alone.len, alone.values.len(), &alone.offsets));
        }
        let again = to_arrow(Column::new(&ty, buffers).unwrap());
        again.to_data().validate_full().unwrap();
        prop_assert_eq!(again.data_type(), &arrow_type(&ty));
        assert_holds(&view(&again, &ty), rows);
    }
}
