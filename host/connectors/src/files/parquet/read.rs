//! The Parquet source.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, Schema, TimeUnit};
use cofferdam_core::types::{flatten, unflatten};
use cofferdam_core::{
    Batch, Chunk, Context, Decoded, Error, ErrorKind, Field, Reader, Rejection, Result, Source, Split, Type,
    Unreadable, arrow_type, cast,
};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::basic::{ConvertedType, LogicalType};

use super::group::{Columns, extent};
use super::stored::Stored;
use super::{TYPE_KEY, arrays, int96};
use crate::SourceSettings;
use crate::files::hint::types_setting;
use crate::files::input::InputFile;
use crate::settings::allow_only;

struct ParquetSource {
    files: Vec<InputFile>,
    first: Arc<Opened>,
    fields: Arc<[Field]>,
    /// The columns whose type the job chose.
    chosen: Vec<String>,
    workers: usize,
}

/// A file whose footer has been read.
struct Opened {
    name: String,
    bytes: Stored,
    metadata: ArrowReaderMetadata,
    /// The types in which the columns are decoded.
    stored: Vec<Field>,
    /// The columns with INT96 timestamps, each with its type when those are read in nanoseconds, and the file as it is then.
    int96: (Vec<(usize, Type)>, ArrowReaderMetadata),
}

pub(in crate::files) fn source(
    settings: &SourceSettings,
    files: Vec<InputFile>,
    workers: usize,
) -> Result<Box<dyn Source>> {
    allow_only(settings, "Parquet", &["format", "types"])?;
    let first = Opened::new(&files[0]).map_err(|error| match error.kind {
        ErrorKind::Passing => error,
        _ => Error::job(error.message).at("url"),
    })?;
    // The other files of a glob may have NULLs where this one can have none.
    let fields: Vec<_> = first
        .stored
        .iter()
        .map(|field| Field { nullable: field.nullable || files.len() > 1, ..field.clone() })
        .collect();
    let fields = settings.retyped(fields)?;
    let chosen = settings.types.iter().flatten().map(|(name, _)| name.clone()).collect();
    Ok(Box::new(ParquetSource { files, first: first.into(), fields: fields.into(), chosen, workers }))
}

impl Opened {
    fn new(file: &InputFile) -> Result<Self> {
        let cannot_read = || format!("cannot read {} as Parquet", file.name);
        let bytes = Stored::of(file)?;
        let natural =
            ArrowReaderMetadata::load(&bytes.footer(&file.name)?, ArrowReaderOptions::new()).context(cannot_read)?;
        let (plain, schema) =
            (Vec::from_iter(natural.schema().fields().iter().map(arrays::plain)), natural.parquet_schema());
        let [hints, in_nanos] =
            [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| int96::read_in(unit, &plain, schema));
        let mut stored = Vec::new();
        for (field, node) in hints.iter().zip(schema.root_schema().get_fields()) {
            let is_uuid = node.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
            let ty = arrays::column_type(field.data_type()).map(|ty| if is_uuid { Type::String } else { ty });
            let ty = ty.ok_or_else(|| {
                Error::job(format!(
                    "{}: the type of column `{}`, {}, is not supported",
                    file.name,
                    field.name(),
                    field.data_type()
                ))
            })?;
            let is_json = node.get_basic_info().converted_type() == ConvertedType::JSON;
            let named =
                field.metadata().get(TYPE_KEY).and_then(|name| name.parse().ok()).or(is_json.then_some(Type::Json));
            let ty = named.filter(|named| arrow_type(named) == arrow_type(&ty)).unwrap_or(ty);
            stored.push(Field { name: field.name().clone(), ty, nullable: field.is_nullable() });
        }
        unflatten(flatten(&stored)).context(cannot_read)?;
        let int96 = (0..hints.len()).filter(|at| hints[*at] != in_nanos[*at]);
        let int96 = int96.filter_map(|at| Some((at, arrays::column_type(in_nanos[at].data_type())?))).collect();
        let read_as = |hints: Vec<FieldRef>| {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(hints)));
            ArrowReaderMetadata::try_new(natural.metadata().clone(), options).context(cannot_read)
        };
        let (metadata, in_nanos) = (read_as(hints)?, read_as(in_nanos)?);
        Ok(Self { name: file.name.clone(), bytes, metadata, stored, int96: (int96, in_nanos) })
    }

    fn cannot_read(&self) -> String {
        format!("cannot read {}", self.name)
    }
}

impl ParquetSource {
    /// One file is split by row groups, unless it came from a pipe; a glob is split by files.
    fn by_row_group(&self) -> bool {
        matches!(self.files.as_slice(), [only] if only.size.is_some() && only.compression == crate::Compression::None)
    }
}

impl Source for ParquetSource {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn splits(&self) -> Result<Vec<Split>> {
        let groups =
            self.first.metadata.metadata().row_groups().iter().map(|group| Some(group.compressed_size() as u64));
        let sizes: Vec<_> =
            if self.by_row_group() { groups.collect() } else { self.files.iter().map(|file| file.size).collect() };
        Ok(sizes
            .into_iter()
            .enumerate()
            .map(|(id, size)| self.files[id.min(self.files.len() - 1)].split(id, size))
            .collect())
    }

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>> {
        let file = if self.by_row_group() || split.id == 0 {
            self.first.clone()
        } else {
            Opened::new(&self.files[split.id])?.into()
        };
        let differs = |why: String| {
            Error::fatal(format!("{} does not have the columns of {}: {why}", file.name, self.first.name))
        };
        // A number stays the same number in another numeric type, but the text `007` would not stay.
        let agrees = |found: &Field| match &self.fields[Field::find(&self.fields, &found.name)?] {
            Field { ty, .. }
                if *ty == found.ty || (ty.is_number() && found.ty.is_number()) || self.chosen.contains(&found.name) =>
            {
                Ok(())
            }
            Field { name, ty, .. } => {
                Err(format!("`{name}` is {} and not {ty}; choose one in the source's `types`", found.ty))
            }
        };
        file.stored.iter().try_for_each(agrees).map_err(differs)?;
        let positions = self
            .fields
            .iter()
            .map(|field| Field::find(&file.stored, &field.name))
            .collect::<Result<_, _>>()
            .map_err(differs)?;
        let groups =
            if self.by_row_group() { split.id..split.id + 1 } else { 0..file.metadata.metadata().num_row_groups() };
        let next_row =
            file.metadata.metadata().row_groups()[..groups.start].iter().map(|group| group.num_rows() as u64).sum();
        let splits = if self.by_row_group() { file.metadata.metadata().num_row_groups() } else { self.files.len() };
        let (fields, lanes) = (self.fields.clone(), self.workers / splits.max(1));
        Ok(Box::new(GroupReader { file, fields, positions, groups, lanes, next_row, current: None }))
    }
}

struct GroupReader {
    file: Arc<Opened>,
    fields: Arc<[Field]>,
    /// Where each of `fields` stands in the file.
    positions: Arc<[usize]>,
    groups: Range<usize>,
    /// This split's share of the workers.
    lanes: usize,
    next_row: u64,
    current: Option<Group>,
}

struct Group {
    batches: ParquetRecordBatchReader,
    nanos: Option<ParquetRecordBatchReader>,
    stored_bytes_per_row: f64,
    end_row: u64,
}

impl GroupReader {
    fn start(&self, group: usize, bytes: usize) -> Result<Group> {
        let Opened { name, bytes: stored, metadata, int96: (int96, in_nanos), .. } = &*self.file;
        let about = metadata.metadata().row_group(group);
        let cannot_read = || self.file.cannot_read();
        let open = |metadata, mask| {
            let bytes = stored.window(extent(about, &mask), name)?;
            Columns::open(metadata, group, mask, bytes).context(cannot_read)
        };
        let mut all = open(metadata, ProjectionMask::all())?;
        all.unpack_first_pages(self.lanes).context(cannot_read)?;
        let rows = all.rows_in(bytes);
        let only_int96 = ProjectionMask::roots(metadata.parquet_schema(), int96.iter().map(|(at, _)| *at));
        let nanos = (!int96.is_empty()).then(|| open(in_nanos, only_int96)?.into_batches(rows).context(cannot_read));
        Ok(Group {
            batches: all.into_batches(rows).context(cannot_read)?,
            nanos: nanos.transpose()?,
            stored_bytes_per_row: about.compressed_size() as f64 / about.num_rows().max(1) as f64,
            end_row: self.next_row.saturating_add(about.num_rows() as u64),
        })
    }
}

impl Reader for GroupReader {
    fn next(&mut self, bytes: usize) -> Result<Option<Chunk>> {
        loop {
            if let Some(group) = &mut self.current
                && let Some(batch) = group.batches.next()
            {
                let batch = batch.context(|| self.file.cannot_read())?;
                let nanos =
                    group.nanos.as_mut().and_then(Iterator::next).transpose().context(|| self.file.cannot_read())?;
                let (file, fields, positions, first_row) =
                    (self.file.clone(), self.fields.clone(), self.positions.clone(), self.next_row);
                self.next_row += batch.num_rows() as u64;
                let progress = Some((batch.num_rows() as f64 * group.stored_bytes_per_row) as u64);
                return Ok(Some(Chunk {
                    progress,
                    decode: Box::new(move || decode(file, &fields, &positions, &batch, nanos.as_ref(), first_row)),
                }));
            }
            if self.current.take().is_some_and(|group| self.next_row < group.end_row) {
                return Err(
                    Error::fatal("a row group has fewer rows than the footer says").within(self.file.cannot_read())
                );
            }
            let Some(group) = self.groups.next() else { return Ok(None) };
            self.current = Some(self.start(group, bytes)?);
        }
    }
}

fn decode(
    file: Arc<Opened>,
    fields: &[Field],
    positions: &[usize],
    raw: &RecordBatch,
    nanos: Option<&RecordBatch>,
    first_row: u64,
) -> Result<Decoded> {
    let in_column = |name: &str| format!("{}: column `{name}`", file.cannot_read());
    let (mut stored, mut rejected) = (file.stored.clone(), Vec::new());
    let convert =
        |(array, field): (&ArrayRef, &Field)| arrays::convert(array, &field.ty).context(|| in_column(&field.name));
    let mut found =
        Batch { rows: raw.num_rows(), columns: raw.columns().iter().zip(&stored).map(convert).collect::<Result<_>>()? };
    for ((at, finer), nanos) in file.int96.0.iter().zip(nanos.iter().flat_map(|nanos| nanos.columns())) {
        let Field { name, ty, .. } = &file.stored[*at];
        let wanted = &fields[Field::find(fields, name).context(|| in_column(name))?].ty;
        let in_nanos = wanted != ty && int96::has_nanos(wanted);
        let reason = || match in_nanos {
            true => format!("column `{name}`: it lies outside the years 1678 to 2261, which nanoseconds cover"),
            false => format!(
                "column `{name}`: it has nanoseconds; to keep them, give the source {}",
                types_setting(name, finer)
            ),
        };
        let changed = int96::changes(raw.column(*at), nanos, in_nanos).context(|| in_column(name))?;
        rejected.extend(
            (0..)
                .zip(changed)
                .filter(|(_, is_changed)| *is_changed)
                .map(|(row, _)| Rejection { row, reason: reason() }),
        );
        if in_nanos {
            (found.columns[*at], stored[*at].ty) =
                (arrays::convert(nanos, finer).context(|| in_column(name))?, finer.clone());
        }
    }
    // What a file calls JSON is checked, by way of its text.
    let as_text = |ty: &Type| if *ty == Type::Json { Type::String } else { ty.clone() };
    stored.iter_mut().for_each(|field| field.ty = as_text(&field.ty));
    let columns = fields
        .iter()
        .zip(positions)
        .map(|(field, at)| cast(&found.columns[*at], &stored[*at].ty, field, &mut rejected))
        .collect();
    let (batch, kept) = Batch { rows: found.rows, columns }.without(&mut rejected)?;
    let place = move |row: u32| format!("{} row {}", file.name, first_row + u64::from(row) + 1);
    let unreadable = rejected.into_iter().map(|it| Unreadable {
        place: place(it.row),
        record: found.row_json(it.row as usize, &stored).into_bytes(),
        reason: it.reason,
    });
    Ok(Decoded { batch, unreadable: unreadable.collect(), place: Box::new(move |row| place(kept[row])) })
}
