package chat_test

import (
	"testing"

	"cordon/internal/chat"
	"cordon/internal/chat/screen"
)

func TestNamingASkillIsTheUsersWord(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Draft notes\n---\nBE BRIEF")
	s.task(replies{says("The agent is open, with no skills.")})
	s.fails("/skill", "name a skill")
	s.fails("/skill notes", "skill_not_installed")
	s.do("/skills install notes --yes")

	load := calls("skill", "action", "load", "name", "notes")
	s.server.Add(load, says("Done."))
	s.do("/skill notes don't \"quote")
	s.match(s.lastRequest(), `don't \\"quote.*follow them: notes.*BE BRIEF`)

	s.do("/clear")
	s.task(replies{load, says("Done.")}, screen.Reject)
	s.match(s.lastRequest(), "the user said no")

	s.server.Add(says("Done."))
	s.do("/skill notes")
	s.do("/skills remove notes")
	s.do("/mode plan")
	s.task(replies{says("It goes on without.")})
}
