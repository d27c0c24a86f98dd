package recall

// Tuning holds the numbers that ranking depends on. A similarity is 0 for unrelated texts and 1 for equal ones.
type Tuning struct {
	Floor   float64 // the least similarity at which a note matches by meaning
	Keyword float64 // what the best match by keyword adds to its similarity
	Decay   float64 // the place at which a match by keyword adds half of that
	Link    float64 // the share of its score that one of the best hits lends to a linked note
	Beta    float64 // Hopfield's inverse temperature
	Updates int     // of Hopfield's state
	Blend   float64 // the share of that state in a similarity; the rest is the query's own
}

// Tuned returns what `make bench-recall BENCHFLAGS=-tune` chose.
func Tuned() Tuning {
	return Tuning{Floor: 0.3, Keyword: 0.02, Decay: 1, Link: 0.9, Beta: 8, Updates: 1, Blend: 0.25}
}
