package numeric

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify/catalog"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

func relative(n float64) catalog.Tolerance { return catalog.Tolerance{Relative: &n} }
func absolute(n float64) catalog.Tolerance { return catalog.Tolerance{Absolute: &n} }
func ulp(n float64) catalog.Tolerance      { return catalog.Tolerance{ULP: &n} }

func compare(t interface{ Fatalf(string, ...any) }, output, reference string, tolerance catalog.Tolerance) []Finding {
	got, gotErr := Parse([]byte(output))
	want, wantErr := ParseReference([]byte(reference))
	if gotErr != nil || wantErr != nil {
		t.Fatalf("%s: %v; %s: %v", output, gotErr, reference, wantErr)
	}
	return Compare(got, want, tolerance)
}

func TestCompare(t *testing.T) {
	for _, c := range []struct {
		got, want string
		tolerance catalog.Tolerance
		message   string
	}{
		{"101", "100", relative(0.01), ""},
		{"100", "99", relative(0.01), "relative deviation 0.0101 exceeds 0.01"},
		{"-100", "100", relative(1), "relative deviation 2 exceeds 1"},
		{"0", "-0.0", relative(0), ""},
		{"1e-300", "0", relative(1e300), "only zero is within"},
		{"1e-300", "0", absolute(1e-12), ""},
		{"101", "100", catalog.Tolerance{Relative: new(0.5), Absolute: new(0.5)}, `"k" is 101, but in the reference 100: absolute deviation 1 exceeds 0.5`},
		{"0.30000000000000004", "0.3", ulp(1), ""},
		{"0.30000000000000004", "0.3", ulp(0), "ulp deviation 1 exceeds 0"},
		{"-0.0", "0", ulp(0), ""},
		{"-5e-324", "5e-324", ulp(2), ""},
		{"-5e-324", "5e-324", ulp(1), "ulp deviation 2"},
		{"-2", "2", ulp(1 << 52), "ulp deviation 9.223e+18"},
		{"-1.7e308", "1.7e308", relative(2), ""},
		{"-1.7e308", "1.7e308", absolute(1e308), "absolute deviation +Inf"},
		{"9007199254740993", "9007199254740992", absolute(0), "is 9007199254740993, but in the reference 9007199254740992"},
		{"9007199254740993", "9007199254740992", relative(0), "relative deviation"},
		{"9007199254740993", "9007199254740992.0", ulp(0), "ulp deviation 1"},
		{"9007199254740993", "9007199254740995", absolute(2), ""},
		{"9007199254740993", "9007199254740991", absolute(1), "absolute deviation 2 exceeds 1"},
		{"-9007199254740991", "-9007199254740993.0", absolute(1), "absolute deviation 2 exceeds 1"},
		{"9007199254740993", "9007199254740991", absolute(2), ""},
		{"9007199254740993", "0", absolute(1 << 53), "absolute deviation"},
		{"1e23", "9.9999999999999992e22", absolute(0), ""},
		{"0", "NaN", absolute(9), `"k" is NaN in the reference`},
		{"[0, Infinity]", "[0, Infinity]", absolute(9), `"k"[1] is infinite in the reference`},
		{"0", "1e999", absolute(9), "64-bit float in the reference"},
		{"1e23", "100000000000000000000000", ulp(0), ""},
		{"[1, 5, 9, 4]", "[1, 2, 3, 4]", absolute(1), `"k"[2] is 9, but in the reference 3: absolute deviation 6 exceeds 1 (the worst of 2)`},
		{"[1]", "[1, 2]", absolute(9), `"k" is a list of length 1, but in the reference a list of length 2`},
		{"[1]", "1", absolute(9), "in the reference a single number"},
		{"[]", "[]", absolute(0), ""},
		{"NaN", "0", absolute(9), `"k" is NaN`},
		{"[0, -nan]", "[0, 0]", absolute(9), `"k"[1] is NaN`},
		{"-Infinity", "0", absolute(9), `"k" is infinite`},
		{"1e999", "0", absolute(9), `"k" is too large`},
		{"null", "0", absolute(9), `"k" is null`},
		{"false", "0", absolute(9), `"k" is false`},
		{`"0"`, "0", absolute(9), `"k" is a string`},
	} {
		f := compare(t, `{"k": `+c.got+"}", "\ufeff{\"k\":\r\n"+c.want+"}\r\n", c.tolerance)[0]
		if (f.Problem == "") != (c.message == "") || !strings.Contains(f.Message, c.message) {
			t.Errorf("%s against %s: %q (%s), want %q", c.got, c.want, f.Message, f.Problem, c.message)
		}
		if _, err := json.Marshal(f); err != nil {
			t.Errorf("%s against %s cannot be recorded: %v", c.got, c.want, err)
		}
	}
}

func TestEveryKeyIsReported(t *testing.T) {
	findings := compare(t, `{"ok": [1, 2.25], "nan": NaN, "off": [11, 0.5], "new": 1}`, `{"ok": [1, 2], "gone": 1, "nan": 1, "off": [10, 0.25]}`,
		catalog.Tolerance{Relative: new(0.25), Absolute: new(0.5)})
	report, err := json.Marshal(findings)
	fixture.Must(t, err)
	var got []string
	for _, f := range findings {
		got = append(got, f.Key+":"+f.Problem)
	}
	off, ok := findings[2], findings[4]
	if strings.Join(got, " ") != "gone:missing nan:not_a_finite_number off:tolerance new:unexpected ok:" ||
		!slices.Equal(off.FailedBounds, []string{"absolute", "relative"}) || *off.Index != 1 || off.Worst.Absolute != 1 || off.Worst.Relative != 1 || ok.Worst.Relative != 0.125 {
		t.Errorf("got %s", report)
	}
}

func TestRefusals(t *testing.T) {
	var many strings.Builder
	for i := range maxKeys + 1 {
		fmt.Fprintf(&many, `"%d":0,`, i)
	}
	for text, want := range map[string]string{
		" \n":                              "it is empty",
		"{}":                               "it has no key",
		"[1]":                              "does not start with {",
		"\xff\xfe{\x00":                    "UTF-16",
		"{\"a\": 1,\n\"\\u0061\": 1}":      `line 2: the key "a" is there twice`,
		`{"a": 1} {"a": 2}`:                "more text follows",
		`{"a": 1,}`:                        "expected a key",
		"{\"\xff\": 1}":                    "expected a key",
		`{"a": [1, 2`:                      `"a": expected , or ]`,
		`{"a": {"b": 1}}`:                  `"a": it nests`,
		`{"a": 0x10}`:                      `"a": expected a number`,
		`{"a": [1, null]}`:                 `"a"[1] is null`,
		"{" + many.String():                "limit of 100000 keys",
		strings.Repeat(" ", MaxSize+1):     "limit of 32 MiB",
		`{"a":` + strings.Repeat("1", 2e3): "limit of 1100 bytes",
	} {
		_, err := ParseReference([]byte(text))
		fixture.Fails(t, err, want)
	}
}

func TestULPCountsNeighbours(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.OneOf(rapid.Float64Range(-1e300, 1e300), rapid.Float64Range(-1e-322, 1e-322)).Draw(t, "from")
		to, steps := from, rapid.IntRange(1, 50).Draw(t, "steps")
		for range steps {
			to = math.Nextafter(to, math.Inf(1))
		}
		a, b := fmt.Sprintf(`{"k": %v}`, from), fmt.Sprintf(`{"k": %v}`, to)
		if compare(t, a, b, ulp(float64(steps)))[0].Problem != "" || compare(t, b, a, ulp(float64(steps-1)))[0].Problem != Tolerance {
			t.Fatalf("%v and %v are not %d steps apart", from, to, steps)
		}
	})
}

// FuzzParse checks that what is accepted as a reference is what encoding/json reads, and equals itself.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a": 1, "b\"": [-0.5, 1e3, 9007199254740993]}`, "\ufeff{\"a\":[]}\r\n", `{"a": NaN, "b": "x"}`, `{"a": 01}`, `{"a":1e999}`, "{"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := ParseReference(data)
		if err != nil {
			if set != nil {
				t.Fatalf("a partial value with %v", err)
			}
			return
		}
		if set.Flaw() != nil {
			if Compare(set, set, absolute(0))[0].Problem != NotFinite {
				t.Fatalf("it equals itself, though %v", set.Flaw())
			}
			return
		}
		var want map[string]any
		if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &want); err != nil || len(want) != set.Len() {
			t.Fatalf("encoding/json reads %v, %v", want, err)
		}
		for key, v := range set.values {
			got := fmt.Sprint(v.numbers)
			if !v.list {
				got = fmt.Sprint(set.Number(key))
			}
			if got != fmt.Sprint(want[key]) {
				t.Fatalf("%q is %s, want %v", key, got, want[key])
			}
		}
		for _, f := range Compare(set, set, catalog.Tolerance{Relative: new(0.0), Absolute: new(0.0), ULP: new(0.0)}) {
			if f.Problem != "" {
				t.Fatal(f.Message)
			}
		}
	})
}
