//go:build !wasip1

package cofferdam

import (
	"fmt"
	"os"
)

func log(message string) { fmt.Fprintln(os.Stderr, message) }

func send(requests []Request) []Response {
	responses := make([]Response, len(requests))
	for at, request := range requests {
		responses[at] = FakeHTTP(request)
	}
	return responses
}
