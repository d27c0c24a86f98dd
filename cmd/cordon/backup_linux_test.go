package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/testenv"
)

// withTmpfs runs a script in which `small DIR` mounts a file system there.
func (u *user) withTmpfs(script string) string {
	self, err := os.Executable()
	must(u, err)
	u.env = append(u.env, "SELF="+self)
	return u.inNamespace(`small() { mkdir -p "$1"; MOUNT_TMPFS="$1" "$SELF" || exit; }` + "\n" + script)
}

func TestBackupOnAFullDisk(t *testing.T) {
	u := newUser(t)
	u.sh("cordon memory add 'A note'; cordon receipt key; cordon backup create ../good")
	// Room runs out at each stage in turn. What fails leaves nothing, and what succeeds is whole.
	said := u.withTmpfs(`small ../disk
		try() {
			if cordon backup "$@" ../disk/new > /dev/null 2> ../said; then return; fi
			grep -q 'disk is full' ../said || cat ../said
			ls -A ../disk | grep -v filler; return 1
		}
		for command in create 'restore ../good'; do
			fallocate -l 300M ../disk/filler; tries=0
			until try $command; do truncate -s -20K ../disk/filler; [ $((tries += 1)) -lt 99 ] || exit; done
			[ $tries -gt 3 ] && echo "$command"; truncate -s -1M ../disk/filler
			if [ "$command" = create ]; then cordon backup verify ../disk/new; else CORDON_HOME=$PWD/../disk/new cordon journal verify; fi > /dev/null
			rm -r ../disk/new
		done
		cordon backup verify ../good > /dev/null; cordon memory list | grep -c 'A note'`)
	if said != "create\nrestore ../good\n1\n" {
		t.Errorf("it said:\n%s", said)
	}
}

func TestBackupOfAHomeWhoseDiskIsFull(t *testing.T) {
	said := newUser(t).withTmpfs(`small "$CORDON_HOME"; { cordon memory add 'A note'; cordon receipt key; } > /dev/null
		fallocate -l $(($(stat -f -c '%a * %S' "$CORDON_HOME"))) "$CORDON_HOME/filler"
		cordon backup create ../backup | grep -c '^holds  *memory, a journal'
		cordon backup restore ../backup ../restored > /dev/null 2>&1; CORDON_HOME=$PWD/../restored cordon memory list | grep -c 'A note'`)
	if said != "1\n1\n" {
		t.Errorf("it said:\n%s", said)
	}
}

func TestMemoryIsReadOnAFullDisk(t *testing.T) {
	said := newUser(t).withTmpfs(`small "$CORDON_HOME"; cordon memory add 'A note' > /dev/null
		fallocate -l $(($(stat -f -c '%a * %S' "$CORDON_HOME"))) "$CORDON_HOME/filler"
		{ cordon memory list; cordon memory recall note; } | grep -c 'A note'
		cordon memory add Another 2>&1 | grep -c 'disk is full'
		rm "$CORDON_HOME/filler"; cordon memory add Another | grep -c added`)
	if said != "2\n1\n1\n" {
		t.Errorf("it said:\n%s", said)
	}
}

func TestResetOfAFullDiskEntersNoMount(t *testing.T) {
	u := newUser(t)
	said := u.withTmpfs(`small "$CORDON_HOME"; cordon memory add 'A note' > /dev/null; cd "$CORDON_HOME"
		small cache/packages/mounted; echo mine > cache/packages/mounted/file
		small artifacts; mkdir artifacts/0123456789abcdef0123456789abcdef
		fallocate -l $(($(stat -f -c '%a * %S' .))) filler
		cordon reset --yes | grep -c 'something is mounted'; find . -type f -o -path './artifacts/*' | sort | xargs`)
	if said != "1\n./cache/packages/mounted/file ./filler ./use.lock\n" {
		t.Errorf("it said:\n%s", said)
	}
}

func TestResetGetsPastAnotherUsersFiles(t *testing.T) {
	if os.Geteuid() != 0 { // only root can make some
		return
	}
	u := newUser(t)
	u.sh(`cordon memory add 'A note'; cd "$CORDON_HOME"; mkdir -p cache/packages/roots; touch cache/packages/roots/file cache/packages/mine
		chown -R ` + strconv.Itoa(testenv.OrdinaryID) + ` ..; chown -R 0 cache/packages/roots`)
	cmd := u.command("sh", "-c", `cordon reset --yes 2>&1 | grep -c 'remove it as root'; cd "$CORDON_HOME"; find . -type f -printf '%f\n' | sort; ls -A cache`)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: testenv.OrdinaryID, Gid: testenv.OrdinaryID}
	if said, err := cmd.CombinedOutput(); err != nil || string(said) != "1\nfile\nuse.lock\n" {
		t.Errorf("%v, and it said:\n%s", err, said)
	}
}

func TestResetAsks(t *testing.T) {
	term := newTerminal(t)
	// Preparing the usual home has made this very process one of its users.
	term.press("export CORDON_HOME=$HOME/other; cordon memory add 'A note'\n", "host> ")
	for _, answer := range []string{"\n", "\x03"} {
		term.press("cordon reset memory\n", "notes and lessons", "[y/N] ")
		term.press(answer, "host> ")
	}
	term.sh(`test -e "$HOME/other/memory.sqlite"`)
	term.press("cordon reset memory\n", "[y/N] ")
	term.press("y\n", "deleted 1 file", "host> ")
	term.sh(`test ! -e "$HOME/other/memory.sqlite"`)
}

func TestRestoreIsForwarded(t *testing.T) {
	u := newUser(t)
	_, socket, heard := logger(t)
	u.manage(`journal.forward = ["syslog:` + socket + `"]`)
	u.sh("cordon receipt key; cordon backup create ../backup; cordon backup restore ../backup ../restored")
	log := heard()
	must(t, os.WriteFile(u.dir+"/log", []byte(log), 0o600))
	if u.sh("CORDON_HOME=$PWD/../restored cordon journal verify --head ../log"); !strings.Contains(log, `"restored_from":"sha256:`) {
		t.Errorf("the log has:\n%s", log)
	}
}
