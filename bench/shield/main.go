// Command shield counts what Shield finds in a tree of source files, by default the Go standard library's.
// Run it with `make bench-shield`.
package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"cordon/internal/shield"
	"cordon/policy"
)

// page is as much as a tool returns at once.
const page = 256 << 10

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: shield DIR")
	}
	screen := shield.New(policy.Shield{Mode: "warn", BlockCredentials: true})
	start := time.Now()
	screen.Check("exit status 0, and no output")
	first := time.Since(start)

	var files, size int
	var spent time.Duration
	counts := map[string]int{}
	tree := os.DirFS(filepath.Clean(os.Args[1]))
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return err
		}
		files, size = files+1, size+len(data)
		rules := map[string]bool{}
		start := time.Now()
		for part := range slices.Chunk(data, page) {
			for _, f := range screen.Check(string(part)).Findings {
				rules[string(f.Kind)+" "+f.Rule] = true
			}
		}
		spent += time.Since(start)
		for _, rule := range slices.Sorted(maps.Keys(rules)) {
			counts[rule]++
			fmt.Printf("%s: %s\n", name, rule)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("\n%d text files, %.0f MB, at %.0f MB/s; this process's first check took %v\n", files, float64(size)/1e6, float64(size)/1e6/spent.Seconds(), first)
	for _, rule := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%5d files: %s\n", counts[rule], rule)
	}
}
