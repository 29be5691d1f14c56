package spin

import (
	"os"
	"strconv"
	"testing"
)

var sum int

func BenchmarkSpin(b *testing.B) {
	work, err := strconv.Atoi(os.Getenv("WORK"))
	if err != nil {
		b.Fatal(err)
	}
	for i := 0; i < b.N*work*1000; i++ {
		sum = sum*31 + i
	}
}
