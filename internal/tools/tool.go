// Package tools is the one set of tools that the built-in agent and the MCP server both serve.
//
//	s, err := tools.Open(ctx, tools.Config{Runner: r, Mode: tools.AutoEdit, Tools: tools.Steps()})
//	defer s.Close()
//	result, err := s.Call(ctx, tools.Request{Name: "shell", Arguments: []byte(`{"command": "make"}`)})
//
// A Session checks a call's arguments, applies the mode, takes a checkpoint before the first write,
// journals the call before it takes effect, and screens the result. A tool only says what it would do, and does it.
package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// MaxArguments is the largest size of one call's arguments, as JSON.
const MaxArguments = 32 << 20

// Spec describes a tool to a model and to its client.
type Spec struct {
	Name, Title, Description string

	ReadOnly    bool // it never changes the workspace
	Destructive bool // it can replace or remove what was there
	Idempotent  bool // a repeat changes nothing more
	OpenWorld   bool // it reaches beyond this machine

	// Refine adds to the schema of the arguments what their Go type cannot say, such as an enumeration.
	Refine func(properties map[string]*jsonschema.Schema)
}

// Tool is a Spec with its schemas and its work.
type Tool struct {
	Spec
	Input, Output *jsonschema.Schema
	run           func(context.Context, *Call, []byte) (Output, error)
}

// Output is what a tool returns: a struct for programs, which can also put itself into words for a model.
// If it has a method `Failed() bool` that returns true, the result is marked as an error and still carries it.
type Output interface{ Text() string }

// Failed reports whether output says so of itself.
func Failed(output Output) bool {
	failer, can := output.(interface{ Failed() bool })
	return can && failer.Failed()
}

// Define makes a tool. The schemas come from the two struct types: a field without omitempty is required,
// and its `jsonschema` tag describes it. Whatever do wants to read, change or send, it does within Call.Act.
// Its error goes to the model.
func Define[In any, Out Output](spec Spec, do func(context.Context, *Call, In) (Out, error)) Tool {
	t := Tool{Spec: spec, Input: schemaOf[In](), Output: schemaOf[Out]()}
	if t.Output.Properties == nil {
		t.Output.Properties = map[string]*jsonschema.Schema{}
	}
	t.Output.Properties[noticesField] = &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "string"}}
	if spec.Refine != nil {
		spec.Refine(t.Input.Properties)
	}
	accepted := t.Input.CloneSchemas()
	for _, p := range t.Input.Properties { // some providers refuse a list of types
		if types := slices.DeleteFunc(slices.Clone(p.Types), func(name string) bool { return name == "null" }); len(types) > 0 {
			p.Type, p.Types = types[0], nil
		}
	}
	t.run = func(ctx context.Context, c *Call, arguments []byte) (Output, error) {
		var in In
		if err := decode(accepted, arguments, &in); err != nil {
			return nil, fmt.Errorf("the arguments do not fit %s: %w; it takes %s, and needs %s",
				spec.Name, err, strings.Join(t.Input.PropertyOrder, ", "), cmp.Or(strings.Join(t.Input.Required, ", "), "none"))
		}
		return do(ctx, c, in)
	}
	return t
}

// schemaOf fails only for a type that JSON cannot hold, which any test of the tool shows.
func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err)
	}
	return schema
}

func decode(schema *jsonschema.Schema, arguments []byte, into any) error {
	if len(arguments) > MaxArguments {
		return fmt.Errorf("they are larger than the limit of %d MiB", MaxArguments>>20)
	}
	var fields map[string]any
	if len(bytes.TrimSpace(arguments)) > 0 {
		if err := json.Unmarshal(arguments, &fields); err != nil {
			return fmt.Errorf("they are not one JSON object (%w)", err)
		}
	}
	given := map[string]any{}
	for name, value := range fields {
		if value != nil { // how many models leave one out
			given[name] = value
		}
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		err = resolved.Validate(given)
	}
	if err != nil {
		return fmt.Errorf("%.500w", err) // it quotes the value
	}
	if arguments, err = json.Marshal(given); err != nil {
		return err
	}
	return json.Unmarshal(arguments, into)
}

// Enum is for Spec.Refine.
func Enum(values ...string) (enum []any) {
	for _, value := range values {
		enum = append(enum, value)
	}
	return enum
}

// Steps returns the tools that run steps and keep the record.
func Steps() []Tool {
	return []Tool{shellTool(), gitTool(), verifyTool(), evidenceTool(), limitationTool(), decideTool()}
}
