package providertest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var plainName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// check returns what the real provider would hold against a request, or "".
func check(r *http.Request, body string) string {
	var fault string
	each := func(path, why string, ok func(gjson.Result) bool) {
		for _, value := range gjson.Get(body, path+"|@flatten").Array() {
			if !ok(value) {
				fault = cmp.Or(fault, fmt.Sprintf("%s: %.80s %s", path, value.Raw, why))
			}
		}
	}
	plain := func(value gjson.Result) bool { return plainName.MatchString(value.Str) }
	switch {
	case r.URL.Path == "/v1/messages":
		each("messages.#.content.#.text", "is blank", func(text gjson.Result) bool { return strings.TrimSpace(text.Str) != "" })
		each("messages.#.content.#", "has no blocks", func(count gjson.Result) bool { return count.Int() > 0 })
		each("messages.#.content.#.id", "is not a valid id", plain)
		each("messages.#.content.#.name", "is not a valid name", plain)
		each("messages.#.content.#.input", "is no object", gjson.Result.IsObject)
		each("messages.#.content.#.signature", "is not from here", func(signature gjson.Result) bool { return signature.Str == "signed" })
	case r.URL.Path == "/api/chat":
		each("messages.#.tool_calls.#.function.arguments", "is no object", gjson.Result.IsObject)
	case r.Host == "api.openai.com":
		each("messages.#.tool_calls.#.id", "is too long", func(id gjson.Result) bool { return len(id.Str) <= 40 })
		each("messages.#.tool_calls.#.function.name", "is not a valid name", plain)
	}
	return cmp.Or(fault, checkHistory(body))
}

// checkHistory returns what a provider would hold against a request's tool calls, or "".
func checkHistory(body string) string {
	var waiting []string
	seen := map[string]bool{"": true}
	for _, m := range gjson.Get(body, "messages").Array() {
		results := slices.Concat(m.Get("tool_call_id").Array(), m.Get(`content.#(type=="tool_result")#.tool_use_id`).Array())
		for _, id := range results {
			i := slices.Index(waiting, id.Str)
			if i < 0 {
				return "the result for " + id.Str + " answers no call"
			}
			waiting = slices.Delete(waiting, i, i+1)
		}
		if len(waiting) > 0 && m.Get("role").Str != "tool" {
			break
		}
		for _, id := range slices.Concat(m.Get("tool_calls.#.id").Array(), m.Get(`content.#(type=="tool_use")#.id`).Array()) {
			if seen[id.Str] {
				return fmt.Sprintf("the id %q of a tool call is empty or repeated", id.Str)
			}
			seen[id.Str], waiting = true, append(waiting, id.Str)
		}
	}
	if len(waiting) > 0 {
		return "the tool call " + waiting[0] + " has no result"
	}
	return ""
}
