package provider

import "errors"

// The failures that a caller can act on. Test for them with errors.Is.
var (
	// ErrContextOverflow means that a shorter conversation may succeed.
	ErrContextOverflow = errors.New("the conversation does not fit the model's context")
	// ErrUnavailable means that every attempt met a passing failure, so the same request may succeed later.
	ErrUnavailable = errors.New("the provider is unavailable")
	// ErrReplyTooLarge means that a reply grew past MaxReply.
	ErrReplyTooLarge = errors.New("the reply is larger than the limit of 32 MiB")
	// ErrInputRefused means that a server would not embed these texts, and may yet embed others.
	ErrInputRefused = errors.New("the text was refused")
	// ErrBadVectors means that a server's embeddings are of no use: too few, of different sizes, or not numbers.
	ErrBadVectors = errors.New("the embeddings are unusable")
)
