package chat

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cordon/internal/chat/screen"
	"cordon/internal/durable"
	"cordon/internal/journal"
	"cordon/internal/release"
)

const feedbackVersion = 1

// remark is one file in the home's feedback directory. It holds nothing of the transcript.
type remark struct {
	Version      int       `json:"version"`
	Time         time.Time `json:"time"`
	Cordon       string    `json:"cordon"`
	Conversation string    `json:"conversation,omitempty"`
	Model        string    `json:"model,omitempty"`
	Text         string    `json:"text"`
}

// takeFeedback is /feedback. Words after the command start the form's text.
func (c *Chat) takeFeedback(ctx context.Context, text string) error {
	form := screen.Form{Title: "Feedback", Prompt: "It is saved on this machine, and sent nowhere.", Action: "save locally", Draft: strings.TrimSpace(c.feedback + "\n" + text)}
	for {
		text, sent, err := c.display.Compose(ctx, form)
		if text = strings.TrimSpace(text); !sent || text == "" {
			return err
		}
		path, err := c.saveFeedback(text)
		if err == nil {
			c.feedback = ""
			c.display.notify("saved your feedback in " + path)
			return nil
		}
		c.feedback, form.Draft = text, text
		form.Prompt = fmt.Sprintf("It could not be saved: %v\nTry again, or close this; /feedback brings the text back.", durable.Explain(err))
	}
}

func (c *Chat) saveFeedback(text string) (path string, _ error) {
	h := c.setting.Home
	r := remark{Version: feedbackVersion, Time: time.Now().UTC(), Cordon: release.Version, Model: c.currentModel(), Text: text}
	if c.conversation.Stored() {
		r.Conversation = c.conversation.ID
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return "", err
	} else if err := h.Create(); err != nil {
		return "", err
	} else if err := os.MkdirAll(h.Feedback(), 0o700); err != nil {
		return "", err
	} else if err := durable.Sync(h.Data); err != nil {
		return "", err
	}
	path = filepath.Join(h.Feedback(), journal.NewID(r.Time)+".json")
	return path, durable.WriteFile(path, append(data, '\n'))
}
