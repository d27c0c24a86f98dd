package policy

const (
	keySkillsEnabled = "skills.enabled"
	keySkillsCatalog = "skills.catalog"
)

// Skills says where skills come from, and whether models get them.
type Skills struct {
	Enabled bool
	Catalog string // an absolute path, or ""
	FixedBy string // the managed file that allows no other catalog, or ""
}

func readCatalog(raw any) (any, error) { return readOptionalPath(raw, "a directory") }

func (m *merger) skills() {
	only, by := m.agreed(keySkillsCatalog)
	m.policy.Skills = Skills{Enabled: m.permission(keySkillsEnabled, true), Catalog: under(m, keySkillsCatalog, "", only, by, differs)}
	if by != nil {
		m.policy.Skills.FixedBy = by.file
	}
}
