package main

import (
	"testing"

	"cofferdam"
)

func TestCountsWords(t *testing.T) {
	node, err := cofferdam.Start(plan, "{}", cofferdam.Field{Name: "note", Type: cofferdam.String})
	if err != nil {
		t.Fatal(err)
	}
	rows, dirty := node.Run(cofferdam.Values{"note": "two  words"}, cofferdam.Values{"note": nil})
	if len(dirty) > 0 || rows[0]["words"] != int64(2) || rows[1]["words"] != nil {
		t.Errorf("rows: %v, dirty: %v", rows, dirty)
	}
}
