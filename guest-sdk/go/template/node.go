package main

import (
	"strings"

	"cofferdam"
)

// plan declares what the node reads and writes, and returns the function that maps each row.
func plan(plan *cofferdam.Plan) (cofferdam.RowFunc, error) {
	note := cofferdam.Read[string](plan, "note")
	words := plan.Write("words", cofferdam.Int64)

	return func(row *cofferdam.Row) error {
		if text, present := note.Get(row); present {
			words.Set(row, len(strings.Fields(text)))
		}
		return nil
	}, nil
}

func init() { cofferdam.Export(plan) }

// Go needs a main function, but cofferdam never runs it.
func main() {}
