package cofferdam

import (
	"cmp"
	"errors"
	"fmt"
)

// RowFunc maps one row. An error makes that row dirty, with the error as its reason.
type RowFunc func(row *Row) error

// Input is a column that the node reads.
type Input[T any] struct {
	// Counted from 1, so that a column that was never declared cannot pass for the first.
	number int
}

// Output is a column that the node writes.
type Output struct{ number int }

// Rejection is a dirty row of a batch.
type Rejection struct {
	Row    int
	Reason string
}

// Row is one input row and the output being made from it.
type Row struct {
	plan           *Plan
	index, size    int
	reads, written []*column
	origin         []int
	rejected       []Rejection
	// Whether the node has decided this row's output itself, by Emit or Skip.
	decided bool
	err     error
}

// Get returns the column's value in this row. For NULL it returns the zero value and false.
func (in Input[T]) Get(row *Row) (T, bool) { return in.At(row, row.index) }

// At is Get for another row of the same batch. With it a node can [Send] the requests of a whole
// batch at once, when [Row.Index] is 0.
func (in Input[T]) At(row *Row, index int) (T, bool) {
	if index < 0 || index >= row.size {
		panic(fmt.Sprintf("there is no row %d in a batch of %d", index, row.size))
	}
	value, present := row.reads[in.number-1].get(index).(T)
	return value, present
}

// Set gives the column its value; nil is NULL. A value that its type cannot hold exactly makes the
// row dirty. A column that is not set keeps its input value, or is NULL if it is new.
func (out Output) Set(row *Row, value any) {
	column := row.written[out.number-1]
	column.truncate(len(row.origin))
	if err := column.push(value); err != nil {
		row.fail(fmt.Errorf("column `%s`: %w", column.Name, err))
	}
}

// Index is the row's place in its batch.
func (r *Row) Index() int { return r.index }

// BatchSize is the number of rows in the row's batch.
func (r *Row) BatchSize() int { return r.size }

// Emit gives the values set so far as one output row, and starts the next. A row that calls it has
// exactly the outputs that it emits; more than one needs [Plan.FansOut].
func (r *Row) Emit() {
	for at, column := range r.written {
		if column.length > len(r.origin) {
			continue
		} else if replaced := r.plan.replaced[at]; replaced >= 0 {
			Output{at + 1}.Set(r, r.reads[replaced].get(r.index))
		} else {
			column.pushNull()
		}
	}
	r.decided = true
	if r.err == nil {
		r.origin = append(r.origin, r.index)
	}
}

// Skip gives no output for this row beyond what was emitted. It needs [Plan.Filters].
func (r *Row) Skip() { r.decided = true }

func (r *Row) fail(err error) { r.err = cmp.Or(r.err, err) }

// process maps a batch, and returns the Row that gathered the answer.
func (p *Plan) process(rows int, reads []*column) *Row {
	r := &Row{plan: p, size: rows, reads: reads, origin: make([]int, 0, rows)}
	for _, field := range p.writes {
		r.written = append(r.written, newColumn(field))
	}
	for r.index = 0; r.index < rows; r.index++ {
		before := len(r.origin)
		r.decided, r.err = false, nil
		r.fail(p.each(r))
		if !r.decided {
			r.Emit()
		}
		if outputs := len(r.origin) - before; outputs == 0 && !p.Filters {
			r.fail(errors.New("it skipped a row, but its plan does not set Filters"))
		} else if outputs > 1 && !p.FansOut {
			r.fail(errors.New("it emitted several rows for one, but its plan does not set FansOut"))
		}
		if r.err != nil {
			r.origin, r.rejected = r.origin[:before], append(r.rejected, Rejection{r.index, r.err.Error()})
		}
		for _, column := range r.written {
			column.truncate(len(r.origin))
		}
	}
	return r
}
