package skillscli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/skills"
)

const shownDescription = 80

// row is one skill of the store or of the catalog.
type row struct {
	skills.Header
	State  string       `json:"state"`
	Scope  skills.Scope `json:"scope,omitempty"`
	Hash   string       `json:"hash,omitempty"`
	Source string       `json:"source"`
	problem
}

// The states.
const (
	installed = "installed"
	changed   = "changed"
	forbidden = "forbidden"
	available = "available"
	invalid   = "invalid"
)

func listCommand(app *cli.App) *cobra.Command {
	c, cmd := &call{App: app}, &cobra.Command{
		Use: "list", Short: "List the installed skills, and the catalog's others", Args: cli.Arguments(0, 0),
		Long: "List the installed skills, and the catalog's others. The status is 3 if an installed one cannot be loaded.",
	}
	c.catalogFlag(cmd)
	return c.command(cmd, func(ctx context.Context, _ []string) error {
		rows, err := c.rows(ctx)
		if err == nil {
			err = c.print(rows, "there are no skills; put each in skills/NAME/SKILL.md, or name a directory of them with --catalog")
		}
		if err == nil && slices.ContainsFunc(rows, func(r row) bool { return r.State == changed || r.State == forbidden }) {
			return cli.Exit{Status: cli.StatusReview}
		}
		return err
	})
}

func searchCommand(app *cli.App) *cobra.Command {
	c, cmd := &call{App: app}, &cobra.Command{Use: "search WORD...", Short: "Find skills by trigger, name and description", Args: cli.Arguments(1, -1)}
	c.catalogFlag(cmd)
	return c.command(cmd, func(ctx context.Context, args []string) error {
		rows, err := c.rows(ctx)
		if err != nil {
			return err
		}
		query, ranks := strings.Join(args, " "), map[string][]int{}
		if len(query) > skills.MaxQuery {
			return skills.TooLarge.Errorf("the query is longer than %d bytes; give a few words", skills.MaxQuery)
		}
		key := func(r row) string { return r.Name + "/" + r.Source }
		rows = slices.DeleteFunc(rows, func(r row) bool {
			ranks[key(r)] = skills.Rank(r.Header, query)
			return ranks[key(r)] == nil
		})
		slices.SortStableFunc(rows, func(a, b row) int { return slices.Compare(ranks[key(b)], ranks[key(a)]) })
		return c.print(rows, "no skill matches; `cordon skills list` shows them all")
	})
}

func (c *call) rows(ctx context.Context) ([]row, error) {
	all, err := c.store.List(ctx)
	if err != nil {
		return nil, err
	}
	rows := []row{}
	for _, in := range all {
		r := row{Header: skills.Header{Name: in.Name}, State: changed, Scope: in.Scope, Source: in.Source, problem: problemOf(in.Problem)}
		if in.Problem == nil {
			r.Header, r.State, r.Hash = in.Package.Header, installed, in.Package.Hash
		} else if r.Reason == skills.BadCatalog {
			r.State = forbidden
		}
		rows = append(rows, r)
	}
	catalog, err := c.catalog(ctx)
	if err != nil && c.catalogDir == "" && len(rows) > 0 && !errors.Is(err, context.Canceled) {
		c.Notify(err.Error()) // what is installed does not depend on it
		return rows, nil
	} else if err != nil {
		return nil, err
	}
	for _, offer := range catalog.Offers {
		if offer.Problem != nil {
			rows = append(rows, row{Header: offer.Header, State: invalid, Source: offer.Dir, problem: problemOf(offer.Problem)})
		} else if !slices.ContainsFunc(all, func(in skills.Installed) bool { return in.Name == offer.Name && in.Source == offer.Dir }) {
			rows = append(rows, row{Header: offer.Header, State: available, Source: offer.Dir})
		}
	}
	return rows, nil
}

func (c *call) print(rows []row, none string) error {
	if err := skills.Enabled(c.setting.Policy); err != nil {
		c.Notify(err.Error())
	}
	if c.json {
		return c.report(rows)
	} else if len(rows) == 0 {
		c.Notify(none)
		return nil
	}
	table := [][]string{{"NAME", "STATE", "SCOPE", "DESCRIPTION"}}
	for _, r := range rows {
		if r.Error != "" {
			c.Notify(r.Error)
		}
		about := fmt.Sprintf("%.*s", shownDescription, r.Description)
		if about != r.Description {
			about += "..."
		}
		table = append(table, []string{r.Name, r.State, cmp.Or(string(r.Scope), "-"), about})
	}
	return c.Table(table)
}
