package receipt

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxPath bounds a field's name, which every value below it repeats.
const maxPath = 256

// Fields lists the values in a record's JSON, known to this version or not, each after its dotted path. Empty ones are left out.
func Fields(record []byte) (fields [][]string, err error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(record))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return fields, nil
		} else if err != nil {
			return nil, err
		}
		path := string(decoder.StackPointer())
		if len(path) > maxPath {
			return nil, errors.New("a field's name is too long, or it is nested too deeply")
		}
		within, count := decoder.StackIndex(decoder.StackDepth())
		isName := within == '{' && count%2 == 1
		if !isName && !strings.ContainsRune("{}[]n", rune(token.Kind())) && token.String() != "" {
			fields = append(fields, []string{strings.ReplaceAll(strings.TrimPrefix(path, "/"), "/", "."), token.String()})
		}
	}
}
