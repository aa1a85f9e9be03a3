//! The conformance transform in Rust.

use cofferdam_sdk::{Decimal, Input, Plan, Result, Row, RowNode, Type, Value, Written};

#[derive(serde::Deserialize)]
struct Config {
    prefix: String,
}

struct Conformance {
    prefix: String,
    copies: Vec<(Input, Written)>,
    reads: [Input; 5],
    writes: [Written; 5],
}

impl RowNode for Conformance {
    type Config = Config;

    fn plan(Config { prefix }: Config, plan: &mut Plan) -> Result<Self> {
        cofferdam_sdk::log("started");
        plan.filters();
        plan.fans_out();
        let mut copies = Vec::new();
        for field in plan.input().to_vec() {
            copies.push((plan.read(&field.name)?, plan.write(&format!("{}_copy", field.name), field.ty)));
        }
        let reads = ["id", "note", "numbers", "place", "price"].map(|name| plan.read(name).unwrap());
        let writes = [
            plan.write("price", Type::Decimal { precision: 10, scale: 2 }),
            plan.write("words", Type::Int64),
            plan.write("total", Type::Int64),
            plan.write("label", Type::String),
            plan.write("part", Type::Int8),
        ];
        Ok(Self { prefix, copies, reads, writes })
    }

    fn row(&mut self, row: &mut Row) -> Result<()> {
        let ([id, note, numbers, place, price], [new_price, words, total, label, part]) = (self.reads, self.writes);
        let id = row.int(id).ok_or("no id")?;
        if id % 7 == 3 {
            row.skip();
            return Ok(());
        }
        for at in 0..if id % 5 == 0 { 3 } else { 1 } {
            self.copies.iter().try_for_each(|(from, to)| row.set(*to, row.get(*from)))?;
            row.set(words, row.str(note).map(|note| note.split_whitespace().count()))?;
            if let Value::List(items) = row.get(numbers) {
                row.set(total, items.iter().map(|item| if let Value::Int(it) = item { *it } else { 0 }).sum::<i64>())?;
            }
            if let Value::Struct(members) = row.get(place)
                && let Value::String(name) = &members[0].1
            {
                row.set(label, format!("{}{name}", self.prefix))?;
            }
            if let Some(price) = row.decimal(price).filter(|_| id % 2 == 0) {
                row.set(new_price, Decimal::new(-price.units, price.scale))?;
            }
            row.set(part, at)?;
            row.emit()?;
        }
        if id % 101 == 5 { Err(format!("unlucky {id}").into()) } else { Ok(()) }
    }
}

cofferdam_sdk::export!(Conformance);
