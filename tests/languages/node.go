// The conformance transform in Go. With a `url`, it calls that instead.
package main

import (
	"fmt"
	"math/big"
	"strings"

	"cofferdam"
)

func plan(plan *cofferdam.Plan) (cofferdam.RowFunc, error) {
	var config struct{ Prefix, URL string }
	if err := plan.Config(&config); err != nil {
		return nil, err
	} else if config.URL != "" {
		return fetch(plan, config.URL), nil
	}
	cofferdam.Logf("started")
	plan.Filters, plan.FansOut = true, true
	copies := map[cofferdam.Input[any]]cofferdam.Output{}
	for _, field := range plan.Input() {
		copies[cofferdam.Read[any](plan, field.Name)] = plan.Write(field.Name+"_copy", field.Type)
	}
	ids, notes := cofferdam.Read[int64](plan, "id"), cofferdam.Read[string](plan, "note")
	numbers, places := cofferdam.Read[[]any](plan, "numbers"), cofferdam.Read[map[string]any](plan, "place")
	prices, newPrice := cofferdam.Read[*big.Rat](plan, "price"), plan.Write("price", cofferdam.Decimal(10, 2))
	words, total := plan.Write("words", cofferdam.Int64), plan.Write("total", cofferdam.Int64)
	label, part := plan.Write("label", cofferdam.String), plan.Write("part", cofferdam.Int8)

	return func(row *cofferdam.Row) error {
		id, _ := ids.Get(row)
		if id%7 == 3 {
			row.Skip()
			return nil
		}
		for at := 0; at == 0 || (id%5 == 0 && at < 3); at++ {
			for from, to := range copies {
				value, _ := from.Get(row)
				to.Set(row, value)
			}
			if note, present := notes.Get(row); present {
				words.Set(row, len(strings.Fields(note)))
			}
			if items, present := numbers.Get(row); present {
				var sum int64
				for _, item := range items {
					number, _ := item.(int64)
					sum += number
				}
				total.Set(row, sum)
			}
			if place, _ := places.Get(row); place["name"] != nil {
				label.Set(row, config.Prefix+place["name"].(string))
			}
			if price, present := prices.Get(row); present && id%2 == 0 {
				newPrice.Set(row, price.Neg(price))
			}
			part.Set(row, at)
			row.Emit()
		}
		if id%101 == 5 {
			return fmt.Errorf("unlucky %d", id)
		}
		return nil
	}, nil
}

func fetch(plan *cofferdam.Plan, url string) cofferdam.RowFunc {
	notes, reply := cofferdam.Read[string](plan, "note"), plan.Write("reply", cofferdam.String)
	plan.Drop("note")
	plan.Rename("id", "key")
	plan.Order("reply")
	var responses []cofferdam.Response
	return func(row *cofferdam.Row) error {
		if row.Index() == 0 {
			requests := make([]cofferdam.Request, row.BatchSize())
			for at := range requests {
				note, _ := notes.At(row, at)
				requests[at] = cofferdam.Request{Method: "POST", URL: url, Body: []byte(note), Secret: note,
					Headers: []cofferdam.Header{{Name: "x-asked", Value: "yes"}}}
			}
			responses = cofferdam.Send(requests...)
			fmt.Println("printed")
		}
		response := responses[row.Index()]
		for _, header := range response.Headers {
			if header.Name == "x-seen" {
				reply.Set(row, fmt.Sprintf("%d %s %s", response.Status, header.Value, response.Body))
			}
		}
		return response.Err
	}
}

func init() { cofferdam.Export(plan) }

func main() {}
