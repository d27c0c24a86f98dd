package openai

import (
	"context"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"
)

// Embed asks once for the texts' vectors.
func (c Client) Embed(ctx context.Context, model string, texts []string) ([]gjson.Result, error) {
	// The SDK's own decoder would take a null for 0.
	var body []byte
	service := sdk.NewEmbeddingService(c.options(false)...)
	_, err := service.New(ctx, sdk.EmbeddingNewParams{
		Model: model, Input: sdk.EmbeddingNewParamsInputUnion{OfArrayOfStrings: texts}, EncodingFormat: sdk.EmbeddingNewParamsEncodingFormatFloat,
	}, option.WithResponseBodyInto(&body))
	if err != nil {
		return nil, err
	}
	items := gjson.GetBytes(body, "data").Array()
	vectors := make([]gjson.Result, len(items))
	for i, item := range items {
		if index := item.Get("index"); index.Exists() {
			i = int(index.Int())
		}
		if i >= 0 && i < len(vectors) { // a wrong or repeated index leaves a gap, which the caller refuses
			vectors[i] = item.Get("embedding")
		}
	}
	return vectors, nil
}
