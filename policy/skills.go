package policy

const (
	keySkillsEnabled = "skills.enabled"
	keySkillsCatalog = "skills.catalog"
)

// Skills says where skills come from, and whether models get them.
type Skills struct {
	Enabled bool
	Catalog string // an absolute path, or ""
}

func readCatalog(raw any) (any, error) { return readOptionalPath(raw, "a directory") }

func (m *merger) skills() {
	m.policy.Skills = Skills{Enabled: m.permission(keySkillsEnabled, true), Catalog: m.only(keySkillsCatalog, "")}
}
