package snapshot

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	it "cordon/images/internal/imagetest"
	"cordon/images/internal/stream"
)

// machine is a fake home and workspace beside this machine's real base tools.
// In its paths and texts, @ stands for its directory.
type machine struct {
	*testing.T
	root string
	env  []string
}

func newMachine(t *testing.T, env ...string) *machine {
	m := &machine{T: t, root: canonical(t.TempDir())}
	for _, v := range append([]string{"HOME=@/home"}, env...) {
		m.env = append(m.env, m.at(v))
	}
	m.write("@/ws/README", "")
	m.write("@/home/secret", "SECRET")
	return m
}

func (m *machine) at(s string) string {
	return strings.ReplaceAll(s, "@/", m.root+"/")
}

func (m *machine) put(path string, data []byte, mode os.FileMode) {
	path = m.at(path)
	it.Must(m, os.MkdirAll(filepath.Dir(path), 0o755))
	it.Must(m, os.WriteFile(path, data, mode))
}

func (m *machine) write(path, text string)  { m.put(path, []byte(m.at(text)), 0o644) }
func (m *machine) script(path, text string) { m.put(path, []byte(m.at(text)+"\n"), 0o755) }

func (m *machine) link(path, target string) {
	it.Must(m, os.MkdirAll(filepath.Dir(m.at(path)), 0o755))
	_ = os.Remove(m.at(path))
	it.Must(m, os.Symlink(m.at(target), m.at(path)))
}

type dynamic struct {
	tag   elf.DynTag
	value string
}

// interp is no real tag: it makes elf write a PT_INTERP.
const interp = elf.DT_NULL

// elf writes the parts of a shared object that a loader reads.
func (m *machine) elf(path string, items ...dynamic) {
	const headerSize, progSize, sectionSize = 64, 56, 64
	const stringsAt = headerSize + progSize + 3*sectionSize
	table, prog := []byte{0}, elf.Prog64{}
	var dyn []elf.Dyn64
	for _, item := range items {
		value := m.at(item.value) + "\x00"
		if item.tag == interp {
			prog = elf.Prog64{Type: uint32(elf.PT_INTERP), Off: uint64(stringsAt + len(table)), Filesz: uint64(len(value))}
		} else {
			dyn = append(dyn, elf.Dyn64{Tag: int64(item.tag), Val: uint64(len(table))})
		}
		table = append(table, value...)
	}
	var b bytes.Buffer
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
			Type:  uint16(elf.ET_DYN), Machine: uint16(readObject(canonical("/bin/sh")).machine), Version: 1,
			Phoff: headerSize, Phentsize: progSize, Phnum: 1, Shoff: headerSize + progSize, Shentsize: sectionSize, Shnum: 3,
		},
		prog,
		[]elf.Section64{
			{},
			{Type: uint32(elf.SHT_STRTAB), Off: stringsAt, Size: uint64(len(table))},
			{Type: uint32(elf.SHT_DYNAMIC), Off: uint64(stringsAt + len(table)), Size: uint64(16 * len(dyn)), Link: 1},
		},
		table, dyn,
	} {
		it.Must(m, binary.Write(&b, binary.LittleEndian, part))
	}
	m.put(path, b.Bytes(), 0o755)
}

// python installs a fake Python 3.12.
func (m *machine) python(prefix string) {
	m.elf(prefix + "/bin/python3.12")
	m.link(prefix+"/bin/python3", "python3.12")
	m.link(prefix+"/bin/python", "python3")
	m.script(prefix+"/bin/tool", "#!"+prefix+"/bin/python3")
	lib := prefix + "/lib/python3.12/"
	for _, name := range []string{"os.py", "test/test_os.py", "unittest/test/a.py", "site-packages/tool.py"} {
		m.write(lib+name, "")
	}
	m.write(lib+"site-packages/tool-1.dist-info/RECORD", "../../../bin/tool,,\n../../../bin/../../secret,,\n")
}

func (m *machine) options(programs ...string) Options {
	o := Options{Workspace: m.at("@/ws"), Env: m.env}
	for _, program := range programs {
		o.Programs = append(o.Programs, m.at(program))
	}
	return o
}

func (m *machine) refuses(program string, phrases ...string) {
	m.Helper()
	_, err := newPlan(m.Context(), m.at("@/data/store"), m.options(program))
	it.Fails(m, err, phrases...)
}

// image is what a snapshot would hold of the fake machine.
type image struct {
	*machine
	files map[string]string
	path  string
}

func (m *machine) snapshot(programs ...string) image {
	m.Helper()
	return m.snapshotWith(m.options(programs...))
}

func (m *machine) snapshotWith(o Options) image {
	m.Helper()
	p, err := newPlan(m.Context(), m.at("@/data/store"), o)
	it.Must(m, err)
	got := image{machine: m, files: map[string]string{}, path: p.env[0]}
	for _, g := range p.groups {
		for path := range g.entries {
			if !strings.HasPrefix(path, m.root) && path != "/etc/ld.so.cache" {
				delete(g.entries, path)
			}
		}
		var b bytes.Buffer
		it.Must(m, g.write(&b, stream.NewMeter(m.Context(), nil, "", 0)))
		in := tar.NewReader(&b)
		for h, err := in.Next(); err != io.EOF; h, err = in.Next() {
			it.Must(m, err)
			data, err := io.ReadAll(in)
			it.Must(m, err)
			if bytes.Contains(data, []byte("SECRET")) {
				m.Errorf("%s leaks a secret", h.Name)
			}
			got.files[filepath.Join("/", h.Name)] = h.Linkname + string(data)
		}
	}
	return got
}

func (i image) has(paths ...string) image   { i.Helper(); return i.check(true, paths) }
func (i image) lacks(paths ...string) image { i.Helper(); return i.check(false, paths) }

func (i image) check(want bool, paths []string) image {
	i.Helper()
	for _, path := range paths {
		if _, ok := i.files[i.at(path)]; ok != want {
			i.Errorf("%s in the image: %v, want %v", path, ok, want)
		}
	}
	return i
}

func (i image) pathStarts(dirs string) image {
	i.Helper()
	if !strings.HasPrefix(i.path, "PATH="+i.at(dirs)+":") {
		i.Errorf("%s, want %s first", i.path, dirs)
	}
	return i
}
