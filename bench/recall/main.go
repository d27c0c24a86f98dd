// Command recall measures how well each policy finds notes, with a real embedding model and a model-labelled set.
// Run it with `make bench-recall`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"text/tabwriter"

	"cordon/internal/memory/recall"
	"cordon/policy"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal("bench-recall: ", err)
	}
}

func run(ctx context.Context) error {
	python := flag.String("python", "", "an interpreter that has torch and transformers")
	model := flag.String("model", "sentence-transformers/all-MiniLM-L6-v2", "a model with mean pooling, by its name or folder")
	tune := flag.Bool("tune", false, "search for the best numbers on the tuning half, and report on that half")
	flag.Parse()
	if *python == "" {
		return errors.New("run `make bench-recall`, or name an interpreter with -python")
	}
	notes, tuning, queries, err := load()
	if err != nil {
		return err
	}
	l := &lab{keys: map[string]string{}}
	if l.dir, err = os.MkdirTemp("", "cordon-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(l.dir)
	var stop func()
	if l.address, stop, err = serve(*python, *model); err != nil {
		return err
	}
	defer stop()
	log.Printf("embedding %d notes", len(notes))
	if err := l.fill(ctx, notes); err != nil {
		return err
	}
	t, half := recall.Tuned(), "held-out"
	if *tune {
		if t, err = l.tune(ctx, tuning); err != nil {
			return err
		}
		queries, half = tuning, "tuning"
	}
	var results [3]outcomes
	for i, by := range []string{recall.Keywords, policy.RecallPlain, policy.RecallHopfield} {
		if results[i], err = l.ask(ctx, by, t, queries); err != nil {
			return err
		}
	}
	fmt.Printf("%s, %d notes, %d %s queries, %+v\n\n", *model, len(notes), len(queries), half, t)
	return report(results[0], results[1], results[2])
}

func report(keywords, plain, hopfield outcomes) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\tqueries\tkeywords\tplain\thopfield\tplain less keywords\thopfield less plain")
	difference := func(a, b []float64) string {
		low, high := interval(a, b)
		return fmt.Sprintf("%+.3f (%+.3f to %+.3f)", mean(a)-mean(b), low, high)
	}
	line := func(name, kind string, m metric) {
		k, p, h := keywords.of(kind, m), plain.of(kind, m), hopfield.of(kind, m)
		fmt.Fprintf(w, "%s\t%d\t%.3f\t%.3f\t%.3f\t%s\t%s\n", name, len(k), mean(k), mean(p), mean(h), difference(p, k), difference(h, p))
	}
	for _, k := range []int{1, 3, recall.DefaultLimit} {
		line(fmt.Sprint("recall@", k), "", recallAt(k))
	}
	line("MRR", "", reciprocalRank)
	line("nDCG", "", ndcg)
	for _, kind := range kinds[:len(kinds)-1] {
		line("nDCG, "+kind, kind, ndcg)
	}
	line("hits", "", hits)
	line("hits, no answer", unanswerable, hits)
	line("any by vector, no answer", unanswerable, byVector)
	return w.Flush()
}
