package ollama

import (
	"context"
	"encoding/json"
	"io"

	"github.com/tidwall/gjson"
)

// Embed asks once for the texts' vectors. Of a text that is too long for the model, the start counts.
func (c Client) Embed(ctx context.Context, model string, texts []string) ([]gjson.Result, error) {
	question, _ := json.Marshal(map[string]any{"model": model, "input": texts, "truncate": true})
	body, err := c.API.Send(ctx, c.BaseURL+"/api/embed", question)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return gjson.GetBytes(data, "embeddings").Array(), err
}
