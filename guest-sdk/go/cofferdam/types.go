package cofferdam

import (
	"fmt"
	"strings"
)

// kind follows the cases of `data-type` in the interface, in their order.
type kind uint8

const (
	kindBool kind = iota
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindFloat32
	kindFloat64
	kindDecimal
	kindString
	kindBinary
	kindDate
	kindTime
	kindDuration
	kindTimestamp
	kindTimestampTz
	kindJSON
	kindList
	kindVector
	kindStruct
	kindOpaque
)

var kindNames = strings.Fields(`bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 decimal
	string binary date time duration timestamp timestamptz json list vector struct opaque`)

// Type is the type of a column.
type Type struct {
	kind             kind
	nanos            bool
	precision, scale uint8
	size             int
	source           string
	children         []Field
}

// Field is a column, or a member of a struct.
type Field struct {
	Name string
	Type Type
}

// Microseconds is the value of a `duration`, which can be longer than a [time.Duration].
type Microseconds int64

// The types without arguments.
var (
	Bool          = Type{kind: kindBool}
	Int8          = Type{kind: kindInt8}
	Int16         = Type{kind: kindInt16}
	Int32         = Type{kind: kindInt32}
	Int64         = Type{kind: kindInt64}
	Uint8         = Type{kind: kindUint8}
	Uint16        = Type{kind: kindUint16}
	Uint32        = Type{kind: kindUint32}
	Uint64        = Type{kind: kindUint64}
	Float32       = Type{kind: kindFloat32}
	Float64       = Type{kind: kindFloat64}
	String        = Type{kind: kindString}
	Binary        = Type{kind: kindBinary}
	JSON          = Type{kind: kindJSON}
	Date          = Type{kind: kindDate}
	Time          = Type{kind: kindTime}
	TimeNs        = Type{kind: kindTime, nanos: true}
	Duration      = Type{kind: kindDuration}
	DurationNs    = Type{kind: kindDuration, nanos: true}
	Timestamp     = Type{kind: kindTimestamp}
	TimestampNs   = Type{kind: kindTimestamp, nanos: true}
	TimestampTz   = Type{kind: kindTimestampTz}
	TimestampTzNs = Type{kind: kindTimestampTz, nanos: true}
)

// Decimal has up to 76 digits, of which scale stand after the point.
func Decimal(precision, scale uint8) Type {
	return Type{kind: kindDecimal, precision: precision, scale: scale}
}

// List has any number of items a row.
func List(item Type) Type { return Type{kind: kindList, children: []Field{{"item", item}}} }

// Vector has the same number of float32 values in each row.
func Vector(size int) Type { return Type{kind: kindVector, size: size} }

// Struct has one value for each of its members.
func Struct(members ...Field) Type { return Type{kind: kindStruct, children: members} }

// Opaque holds bytes that only the named type of a source can interpret.
func Opaque(source string) Type { return Type{kind: kindOpaque, source: source} }

// String spells the type as a job file does.
func (t Type) String() string {
	switch t.kind {
	case kindDecimal:
		return fmt.Sprintf("decimal(%d,%d)", t.precision, t.scale)
	case kindVector:
		return fmt.Sprintf("vector(%d)", t.size)
	case kindOpaque:
		return "opaque(" + t.source + ")"
	case kindList:
		return "list<" + t.children[0].Type.String() + ">"
	case kindStruct:
		members := make([]string, len(t.children))
		for at, member := range t.children {
			members[at] = member.Name + ": " + member.Type.String()
		}
		return "struct<" + strings.Join(members, ", ") + ">"
	}
	if t.nanos {
		return kindNames[t.kind] + "_ns"
	}
	return kindNames[t.kind]
}

// width is the bytes that each row takes, or 0 if that is not fixed.
func (t Type) width() int {
	switch t.kind {
	case kindInt8, kindUint8:
		return 1
	case kindInt16, kindUint16:
		return 2
	case kindInt32, kindUint32, kindFloat32, kindDate:
		return 4
	case kindInt64, kindUint64, kindFloat64, kindTime, kindDuration, kindTimestamp, kindTimestampTz:
		return 8
	case kindDecimal:
		if t.precision > 38 {
			return 32
		}
		return 16
	case kindVector:
		return 4 * t.size
	}
	return 0
}

func (t Type) hasOffsets() bool { return t.width() == 0 && t.kind != kindBool && t.kind != kindStruct }
