package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"cordon/internal/egress"
	"cordon/internal/tools"
)

const (
	maxHits    = 20
	maxSnippet = 500
)

type searchInput struct {
	Query string `json:"query"`
	Page  int    `json:"page,omitempty" jsonschema:"which page of results, from 1"`
}

type hit struct {
	Title   string `json:"title"`
	URL     string `json:"url"`
	Content string `json:"content"`
}

type hits struct {
	Results []hit `json:"results"`
}

func (h hits) Text() string {
	if len(h.Results) == 0 {
		return "No results."
	}
	var b strings.Builder
	for i, r := range h.Results {
		fmt.Fprintf(&b, "%d. %s\n   %s\n   %s\n", i+1, r.Title, r.URL, r.Content)
	}
	return b.String()
}

func searchTool(transport *egress.Transport) tools.Tool {
	return tools.Define(tools.Spec{
		Name: "web_search", Title: "Search the web", ReadOnly: true, Idempotent: true, OpenWorld: true,
		Description: "Search the web for titles, addresses and snippets. The query leaves this machine, and the user may be asked first.",
	}, func(ctx context.Context, c *tools.Call, in searchInput) (out hits, err error) {
		base := c.Setting.Policy.Web.SearchURL
		if base == "" {
			return out, errors.New("no search service is configured; tell the user to set web.search_url in config.toml (see `cordon paths`) to the address of a SearXNG server")
		} else if strings.TrimSpace(in.Query) == "" || in.Page < 0 {
			return out, errors.New("query may not be empty, and page counts from 1")
		} else if err := checkOutgoing(c, "query", in.Query); err != nil {
			return out, err
		}
		u, err := url.Parse(strings.TrimSuffix(base, "/search") + "/search")
		if err != nil {
			return out, err
		}
		u.RawQuery = url.Values{"q": {in.Query}, "format": {"json"}, "pageno": {strconv.Itoa(max(in.Page, 1))}}.Encode()
		client := transport.Service(base)
		_, action, err := visit(ctx, client, "search the web at", u)
		if err != nil {
			return out, err
		}
		err = c.Act(ctx, action, func() (err error) {
			out, err = search(ctx, client, u)
			return err
		})
		return out, err
	})
}

func search(ctx context.Context, client *egress.Client, u *url.URL) (hits, error) {
	body, _, err := download(ctx, client, u, "application/json")
	if status, ok := errors.AsType[*egress.StatusError](err); ok && status.Forbidden() {
		return hits{}, fmt.Errorf("%w; SearXNG does so until json is added to search.formats in its settings.yml", err)
	} else if err != nil {
		return hits{}, err
	}
	var answer struct {
		hits
		Unresponsive []any `json:"unresponsive_engines"`
	}
	if err := json.Unmarshal(body, &answer); err != nil || answer.Results == nil {
		return hits{}, fmt.Errorf("%s did not answer with SearXNG's JSON; tell the user to check web.search_url", u.Host)
	}
	if len(answer.Results) == 0 && len(answer.Unresponsive) > 0 {
		return hits{}, fmt.Errorf("there are no results, but some of the server's engines failed: %s; try again later", cut(fmt.Sprint(answer.Unresponsive), maxSnippet))
	}
	found := hits{Results: []hit{}}
	oneLine := func(s string) string { return strings.Join(strings.Fields(cut(s, maxSnippet)), " ") }
	for _, r := range answer.Results {
		if r.URL != "" && len(r.URL) <= maxAddress && len(found.Results) < maxHits {
			found.Results = append(found.Results, hit{oneLine(r.Title), r.URL, oneLine(r.Content)})
		}
	}
	return found, nil
}
