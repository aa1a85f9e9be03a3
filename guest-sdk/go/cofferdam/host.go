package cofferdam

import (
	"errors"
	"fmt"
)

// Logf writes a line to the job's log. What a node prints goes there too.
func Logf(format string, arguments ...any) { log(fmt.Sprintf(format, arguments...)) }

// Header is one header of a request or a response.
type Header struct{ Name, Value string }

// Request is an HTTP request, which the host makes for a node whose job lists the hosts that it may call.
type Request struct {
	// Method is GET if it is empty.
	Method  string
	URL     string
	Headers []Header
	Body    []byte
	// Secret names one of the job's secrets for the host to add. The node never sees its value.
	Secret string
}

// Response is the answer to a [Request].
type Response struct {
	Status  int
	Headers []Header
	Body    []byte
	// Err says why there was no answer.
	Err error
}

// Send sends the requests concurrently, and answers in their order.
func Send(requests ...Request) []Response { return send(requests) }

// FakeHTTP answers each request in a native test.
var FakeHTTP = func(Request) Response {
	return Response{Err: errors.New("HTTP is available only inside cofferdam; in a test, set cofferdam.FakeHTTP")}
}
