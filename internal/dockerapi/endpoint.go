package dockerapi

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/enginesocket"
)

const defaultSocket = "/var/run/docker.sock"

// Endpoint says which engine to use. With neither Socket nor Context, it is the one that `docker` would use.
type Endpoint struct {
	Socket    string // a path or a unix:// address; it comes before Context
	Context   string // the name of a Docker context
	Workspace string // canonical; nothing in it may choose the engine
}

// address is an engine's address as it was written, and where.
type address struct{ host, source string }

// Locate finds the socket, and says what chose it, without connecting to anything.
func (e Endpoint) Locate() (socket, source string, err error) {
	a, err := e.address()
	if err != nil {
		return "", "", err
	}
	socket, local := strings.CutPrefix(a.host, "unix://")
	if !local || !filepath.IsAbs(socket) {
		if u, err := url.Parse(a.host); err == nil && u.User != nil {
			a.host = u.Redacted()
		}
		return "", "", fmt.Errorf("%s names %q, which is not a local Unix socket as unix:///PATH, and Cordon uses no other engine; "+
			"change it, or set execution.socket to a local engine's socket", a.source, a.host)
	}
	if err := enginesocket.CheckOutside(e.Workspace, socket); err != nil {
		return "", "", fmt.Errorf("the socket from %s: %w", a.source, err)
	}
	return socket, a.source, nil
}

// address follows the docker command, in which DOCKER_HOST comes before DOCKER_CONTEXT whatever its manual says.
func (e Endpoint) address() (address, error) {
	switch {
	case filepath.IsAbs(e.Socket):
		return address{"unix://" + e.Socket, "execution.socket"}, nil
	case e.Socket != "":
		return address{e.Socket, "execution.socket"}, nil
	case e.Context != "":
		return e.context(e.Context, "execution.docker_context")
	case os.Getenv("DOCKER_HOST") != "":
		return defaultContext(), nil
	case os.Getenv("DOCKER_CONTEXT") != "":
		return e.context(os.Getenv("DOCKER_CONTEXT"), "DOCKER_CONTEXT")
	}
	var config struct{ CurrentContext string }
	file, err := e.read("config.json", &config)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return address{}, err
	}
	return e.context(config.CurrentContext, file)
}

func defaultContext() address {
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		return address{host, "DOCKER_HOST"}
	}
	return address{"unix://" + defaultSocket, "Docker's default"}
}

func (e Endpoint) context(name, source string) (address, error) {
	if name == "" || name == "default" {
		return defaultContext(), nil
	}
	source = fmt.Sprintf("the Docker context %q (chosen by %s)", name, source)
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	_, err := e.read(fmt.Sprintf("contexts/meta/%x/meta.json", sha256.Sum256([]byte(name))), &meta)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s does not exist; choose one that `docker context ls` shows", source)
	}
	return address{meta.Endpoints.Docker.Host, source}, err
}

// read decodes a file of Docker's configuration directory, and returns its path.
func (e Endpoint) read(name string, v any) (string, error) {
	dir := os.Getenv("DOCKER_CONFIG")
	if dir == "" {
		if os.Getenv("HOME") == "" {
			return "", fs.ErrNotExist
		}
		dir = os.Getenv("HOME") + "/.docker"
	}
	file := dir + "/" + name // not cleaned, since ".." may follow a link
	if !filepath.IsAbs(file) {
		return "", fmt.Errorf("the Docker configuration %s depends on the current directory; set DOCKER_CONFIG to an absolute path", file)
	}
	// Also when it is missing: a step may have removed it.
	if err := enginesocket.CheckOutside(e.Workspace, file); err != nil {
		return "", fmt.Errorf("the Docker configuration chooses the engine: %w, or set execution.socket", err)
	}
	data, err := os.ReadFile(file)
	if err == nil && strings.TrimSpace(string(data)) != "" {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return file, fmt.Errorf("read the Docker configuration %s: %w; repair it, or set execution.socket", file, err)
	}
	return file, nil
}

// otherSocket finds an engine in one of the usual places, to mention but never to use unasked.
func otherSocket() string {
	runtime, home := os.Getenv("XDG_RUNTIME_DIR"), os.Getenv("HOME")
	for _, place := range [][2]string{
		{runtime, "docker.sock"}, {runtime, "podman/podman.sock"}, {home, ".docker/run/docker.sock"}, {"/run", "podman/podman.sock"},
	} {
		path := filepath.Join(place[0], place[1])
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().Type() == fs.ModeSocket {
			return path
		}
	}
	return ""
}
