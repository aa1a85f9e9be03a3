package cofferdam

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// PlanFunc starts an instance of a node. It declares on plan what the node reads and writes.
type PlanFunc func(plan *Plan) (RowFunc, error)

var exported PlanFunc

// Export makes node the one that this program runs. Call it in an init function: main is never run.
func Export(node PlanFunc) { exported = node }

// Plan holds the columns that a node is offered, and its declarations about them.
// A mistake in one, such as a column that does not exist, fails the job before any row moves.
type Plan struct {
	// Filters declares that a row may give no output.
	Filters bool
	// FansOut declares that a row may give several.
	FansOut bool
	// Nondeterministic declares that the same row may give different results.
	Nondeterministic bool

	config        string
	input         []Field
	reads, writes []Field
	// For each of writes, the place among reads of the column that it replaces, or -1.
	replaced     []int
	drops, order []string
	renames      [][2]string
	each         RowFunc
	err          error
}

// SettingError is an error of a [PlanFunc] that points at a line of the job.
type SettingError struct {
	// Path holds the keys and indexes that lead to the setting, within the node's config.
	Path    []string
	Message string
}

func (e *SettingError) Error() string { return e.Message }

// Config decodes the node's `config` as encoding/json does, but refuses unknown keys.
func (p *Plan) Config(into any) error {
	decoder := json.NewDecoder(strings.NewReader(p.config))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Input lists the columns that the node may see.
func (p *Plan) Input() []Field { return slices.Clone(p.input) }

func named(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(field Field) bool { return field.Name == name })
}

func (p *Plan) field(name string) Field {
	if at := named(p.input, name); at >= 0 {
		return p.input[at]
	}
	p.err = cmp.Or(p.err, fmt.Errorf("there is no column `%s`", name))
	return Field{Name: name}
}

// Read asks for a column whose values have the Go type T. Read[any] takes a column of any type.
// Columns that are not asked for never enter the node's memory.
func Read[T any](p *Plan, name string) Input[T] {
	field := p.field(name)
	value := sample(field)
	if _, fits := value.(T); !fits {
		p.err = cmp.Or(p.err, fmt.Errorf("column `%s` is %s, which is read as %T, not %s; cast it in a `set` node, or give a file source `types`",
			name, field.Type, value, reflect.TypeFor[T]()))
	}
	if named(p.reads, name) < 0 {
		p.reads = append(p.reads, field)
	}
	return Input[T]{named(p.reads, name) + 1}
}

// Write declares an output column. It replaces the column of that name, or is appended.
func (p *Plan) Write(name string, ty Type) Output {
	replaced := -1
	if named(p.input, name) >= 0 {
		replaced = Read[any](p, name).number - 1
	}
	p.writes, p.replaced = append(p.writes, Field{name, ty}), append(p.replaced, replaced)
	return Output{len(p.writes)}
}

// Drop leaves an input column out of the output.
func (p *Plan) Drop(name string) { p.drops = append(p.drops, p.field(name).Name) }

// Rename gives an input column another name in the output.
func (p *Plan) Rename(old, new string) {
	p.renames = append(p.renames, [2]string{p.field(old).Name, new})
}

// Order moves these output columns to the front, in this order.
func (p *Plan) Order(names ...string) { p.order = names }

func start(node PlanFunc, config string, input []Field) (*Plan, error) {
	if node == nil {
		return nil, errors.New("it has no node: call cofferdam.Export in an init function")
	}
	plan := &Plan{config: config, input: input}
	each, err := node(plan)
	plan.each = each
	return plan, cmp.Or(plan.err, err)
}
