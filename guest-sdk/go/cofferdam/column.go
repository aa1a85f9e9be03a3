package cofferdam

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"time"
	"unsafe"
)

var le = binary.LittleEndian

const secondsPerDay = 24 * 60 * 60

// column holds the Arrow buffers of one field, as `array` in the interface describes them.
type column struct {
	Field
	width                     int
	length                    int
	validity, offsets, values []byte
	children                  []*column
	// A decimal's 10^scale and 10^precision.
	unit, bound *big.Int
}

func newColumn(field Field) *column {
	c := &column{Field: field, width: field.Type.width()}
	if field.Type.hasOffsets() {
		c.offsets = make([]byte, 4)
	}
	if field.Type.kind == kindDecimal {
		power := func(digits uint8) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(digits)), nil) }
		c.unit, c.bound = power(field.Type.scale), power(field.Type.precision)
	}
	for _, child := range field.Type.children {
		c.children = append(c.children, newColumn(child))
	}
	return c
}

// flatten appends the column and all that it holds, in pre-order.
func (c *column) flatten(flat []*column) []*column {
	flat = append(flat, c)
	for _, child := range c.children {
		flat = child.flatten(flat)
	}
	return flat
}

func bit(bits []byte, at int) bool { return bits[at/8]>>(at%8)&1 == 1 }

func (c *column) offset(row int) int { return int(le.Uint32(c.offsets[4*row:])) }

func (c *column) get(row int) any {
	if len(c.validity) > 0 && !bit(c.validity, row) {
		return nil
	}
	start, end := row*c.width, (row+1)*c.width
	if len(c.offsets) > 0 {
		start, end = c.offset(row), c.offset(row+1)
	}
	switch c.Type.kind {
	case kindBool:
		return bit(c.values, row)
	case kindList:
		items := make([]any, end-start)
		for at := range items {
			items[at] = c.children[0].get(start + at)
		}
		return items
	case kindStruct:
		members := make(map[string]any, len(c.children))
		for _, member := range c.children {
			members[member.Name] = member.get(row)
		}
		return members
	}
	return c.decode(c.values[start:end])
}

func (c *column) decode(bytes []byte) any {
	switch c.Type.kind {
	case kindString:
		// Nothing writes to a column once it is read, so its text needs no copy.
		return unsafe.String(unsafe.SliceData(bytes), len(bytes))
	case kindBinary, kindOpaque:
		return append([]byte{}, bytes...)
	case kindJSON:
		return append(json.RawMessage{}, bytes...)
	case kindVector:
		items := make([]float32, c.Type.size)
		for at := range items {
			items[at] = math.Float32frombits(le.Uint32(bytes[4*at:]))
		}
		return items
	case kindDecimal:
		bytes = slices.Clone(bytes)
		slices.Reverse(bytes)
		unscaled := new(big.Int).SetBytes(bytes)
		if bytes[0] >= 0x80 {
			unscaled.Sub(unscaled, c.modulus())
		}
		return new(big.Rat).SetFrac(unscaled, c.unit)
	}
	var word [8]byte
	copy(word[:], bytes)
	unsigned, spare := le.Uint64(word[:]), 64-8*c.width
	signed := int64(unsigned<<spare) >> spare
	switch c.Type.kind {
	case kindUint8, kindUint16, kindUint32:
		return int64(unsigned)
	case kindUint64:
		return unsigned
	case kindFloat32:
		return math.Float32frombits(uint32(unsigned))
	case kindFloat64:
		return math.Float64frombits(unsigned)
	case kindDate:
		return time.Unix(signed*secondsPerDay, 0).UTC()
	case kindTimestamp, kindTimestampTz:
		return c.moment(signed)
	case kindTime, kindDuration:
		if c.Type.nanos {
			return time.Duration(signed)
		} else if c.Type.kind == kindTime {
			return time.Duration(signed) * time.Microsecond
		}
		return Microseconds(signed)
	}
	return signed
}

// modulus is what two's complement adds to a negative decimal.
func (c *column) modulus() *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*c.width)) }

func (c *column) moment(ticks int64) time.Time {
	if c.Type.nanos {
		return time.Unix(0, ticks).UTC()
	}
	return time.UnixMicro(ticks).UTC()
}

// sample is a value of the Go type that the field is read as.
func sample(field Field) any {
	c := newColumn(field)
	c.pushNull()
	c.validity = nil
	return c.get(0)
}
