package cofferdam

import (
	"fmt"
	"slices"
)

// Harness is one instance of a node, for native tests.
type Harness struct{ plan *Plan }

// Values is a row by column name. A column that is left out is NULL.
type Values = map[string]any

// Start plans a node for these input columns. config is JSON.
func Start(node PlanFunc, config string, input ...Field) (*Harness, error) {
	plan, err := start(node, config, input)
	if err != nil {
		return nil, err
	}
	return &Harness{plan}, nil
}

// Run maps the rows as one batch. It returns the output rows, with all their columns, and the dirty
// rows. It panics if a given value does not fit its input column.
func (h *Harness) Run(rows ...Values) ([]Values, []Rejection) {
	plan := h.plan
	input := newColumn(Field{Type: Struct(plan.input...)})
	for _, row := range rows {
		if err := input.push(row); err != nil {
			panic(fmt.Sprint("an input row: ", err))
		}
	}
	var reads []*column
	for _, field := range plan.reads {
		reads = append(reads, input.children[named(plan.input, field.Name)])
	}
	answer := plan.process(len(rows), reads)

	output := make([]Values, len(answer.origin))
	for at, origin := range answer.origin {
		output[at] = Values{}
		for _, column := range input.children {
			name := column.Name
			if renamed := slices.IndexFunc(plan.renames, func(pair [2]string) bool { return pair[0] == name }); renamed >= 0 {
				name = plan.renames[renamed][1]
			}
			if !slices.Contains(plan.drops, column.Name) {
				output[at][name] = column.get(origin)
			}
		}
		for _, column := range answer.written {
			output[at][column.Name] = column.get(at)
		}
	}
	return output, answer.rejected
}
