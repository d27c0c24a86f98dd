package energy

import (
	"fmt"
	"math"
)

// These are energy_dynamics.py's.
const (
	samples   = 32
	maxSteps  = 100
	startSeed = 1729
	collapsed = 1e-6
)

// Layer is one Hopfield layer of a checkpoint.
type Layer struct {
	Layer       int     `json:"layer"`
	Key         string  `json:"key"`
	Size        int     `json:"size"`
	Dtype       string  `json:"dtype"`
	Beta        float64 `json:"beta"`
	BetaLearned bool    `json:"beta_learned"` // otherwise it is 7
}

// sampled is a layer with the endpoints of its dynamics. Here and elsewhere, Python gives nil for what is not finite.
type sampled struct {
	Layer
	Endpoints []endpoint `json:"endpoints"`
}

type endpoint struct {
	Norm     *float64 `json:"norm"`
	Steps    int      `json:"steps"`
	Stopped  bool     `json:"stopped"`
	Residual *float64 `json:"residual"`
}

func (e endpoint) collapsed() bool { return value(e.Norm) < collapsed }

// value is NaN for a missing measurement, so that every comparison with it is false.
func value(measured *float64) float64 {
	if measured == nil {
		return math.NaN()
	}
	return *measured
}

// Convergence says how the sampled states ended. It decides nothing.
type Convergence struct {
	Converged int `json:"converged"` // they stopped moving, away from zero
	Collapsed int `json:"collapsed"` // they decayed to zero
	Unsettled int `json:"unsettled"` // they still moved at the last step
	MostSteps int `json:"most_steps"`
	// MaxResidual is the greatest relative distance between an endpoint and where the layer pulls it, which is 0 at a fixed point.
	MaxResidual float64 `json:"max_residual"`
}

func (s sampled) convergence() (c Convergence) {
	for _, e := range s.Endpoints {
		c.MostSteps = max(c.MostSteps, e.Steps)
		switch {
		case e.collapsed():
			c.Collapsed++
			continue
		case e.Stopped:
			c.Converged++
		default:
			c.Unsettled++
		}
		if e.Residual != nil {
			c.MaxResidual = max(c.MaxResidual, *e.Residual)
		}
	}
	return c
}

func (c Convergence) String() string {
	text := fmt.Sprintf("%d of %d converged", c.Converged, samples)
	if c.Collapsed > 0 {
		text += fmt.Sprintf(", %d collapsed to zero", c.Collapsed)
	}
	if c.Unsettled > 0 {
		text += fmt.Sprintf(", %d still moving at step %d", c.Unsettled, maxSteps)
	}
	return text
}
