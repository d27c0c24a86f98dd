package engineimage_test

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"cordon/images"
	"cordon/images/transfer"
	"cordon/internal/engineimage"
	"cordon/internal/testenv/fixture"
)

func TestExportKeepsTheDigestAndReplacesTheNames(t *testing.T) {
	source := fixture.Text(t, "text")
	want := fixture.Facts(t, source)
	image := engineimage.Stored(fixture.Store(t, source), want.Manifest, nil)
	if got := fixture.Facts(t, image); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	added, err := transfer.ImportReader(t.Context(), images.Open(t.TempDir()+"/images"), fixture.Archive(t, image, "localhost/other:1"), "", nil)
	fixture.Must(t, err)
	if added[0].Digest != want.Manifest || !slices.Equal(added[0].Names, []string{"localhost/other:1"}) {
		t.Errorf("the archive holds %+v", added)
	}
}

func TestDamageAndAbsence(t *testing.T) {
	source := fixture.Text(t, "text")
	facts, store := fixture.Facts(t, source), fixture.Store(t, source)
	image := engineimage.Stored(store, facts.Manifest, nil)
	fixture.Flip(t, store, facts.Layers[0])
	if err := image.Export(t.Context(), "name", io.Discard); !errors.Is(err, images.ErrDamaged) {
		t.Errorf("an altered layer gave %v", err)
	}
	fixture.Flip(t, store, facts.Config)
	if _, err := image.Describe(); !errors.Is(err, images.ErrDamaged) {
		t.Errorf("an altered configuration gave %v", err)
	}
	fixture.Must(t, store.Remove(facts.Manifest))
	if _, err := image.Describe(); !errors.Is(err, images.ErrNotFound) {
		t.Errorf("a removed image gave %v", err)
	}
}
