//go:build linux

package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTablesAreCurrent(t *testing.T) {
	for goarch, info := range architectures() {
		want, err := generate(goarch, info)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile("../" + fileName(goarch)); !bytes.Equal(got, want) {
			t.Errorf("%s is stale; run go generate ./internal/seccomp", fileName(goarch))
		}
	}
}
