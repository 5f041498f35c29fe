package ignition

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/template"
)

var (
	templateLine = regexp.MustCompile(`(?s)^template: .*?:(\d+)(?::\d+)?: ` +
		`(?:executing ".*?" at <(.*?)>: )?(?:error calling \w+: )?(.*)`)
	missingKey  = regexp.MustCompile(`^map has no entry for key (".*")$`)
	unknownFunc = regexp.MustCompile(`^function "(\w+)" not defined$`)
)

// parsed is a template that no run is bound to.
type parsed struct {
	*template.Template
	// idle has runs that each have a bound copy, as binding costs more than running most templates.
	idle sync.Pool
	// nesting is the depth of its deepest block or parenthesis.
	nesting int
}

func (p *parsed) bind(x *run) *template.Template {
	t, _ := p.Clone() // text/template's never fails
	return t.Option("missingkey=error").Funcs(x.functions(t, p.nesting)).Funcs(x.limited(p.nesting))
}

func (r *Renderer) parse(text string) (*parsed, []Fault) {
	if t, cached := r.templates.Get(text); cached {
		return t, nil
	}
	if tooManyBlocks(text) {
		return nil, certain(faultf("%v", errBlocks))
	}
	t, err := template.New("t").Option("missingkey=error").Funcs(pureFunctions).Funcs(new(run).functions(nil, 0)).
		Parse(strings.TrimPrefix(text, "\ufeff"))
	if err != nil {
		return nil, certain(templateFault(err))
	}
	p := &parsed{Template: t}
	for _, defined := range t.Templates() {
		if defined.Tree != nil {
			p.nesting = max(p.nesting, rewrite(defined.Root))
		}
	}
	r.templates.Add(text, p)
	return p, nil
}

// run is one execution of a template, and of those that it includes.
type run struct {
	renderer *Renderer
	bound    *template.Template
	req      Request
	// standIns are the words that took the place of the query's values, if any did.
	standIns *standIns
	budget
}

func (r *Renderer) execute(req Request, q query, replaced *standIns) ([]byte, []Fault) {
	p, faults := r.parse(req.Template)
	if faults != nil {
		return nil, faults
	}
	x, reused := p.idle.Get().(*run)
	if !reused {
		x = new(run)
		x.bound = p.bind(x)
	}
	*x = run{renderer: r, bound: x.bound, req: req, standIns: replaced}
	all := variables(req.Plan, q)
	for _, name := range req.Plan.Group.Literal {
		if value, set := all[name]; set && replaced != nil {
			all[name] = replaced.within(value)
		}
	}
	out, faults := x.template(x.bound, all, len(req.Template))
	*x = run{bound: x.bound}
	p.idle.Put(x)
	return out, faults
}

// spareOutputs has outputs that were only needed to find a config in the cache. They would be
// nearly half of all that a request allocates.
var spareOutputs sync.Pool

// template executes t, whose output is expected to have about the given size.
func (x *run) template(t *template.Template, data any, size int) ([]byte, []Fault) {
	out := boundedOutput{steps: &x.steps}
	if spare, found := spareOutputs.Get().(*[]byte); found {
		out.Buffer = *bytes.NewBuffer((*spare)[:0])
	}
	out.Grow(size + size/16)
	if err := t.Execute(&out, data); err != nil {
		return nil, templateFault(err)
	}
	return out.Bytes(), nil
}

// includeError carries a fault out of an included template.
type includeError struct{ Fault }

func (e includeError) Error() string { return e.Message }

// include runs a template that t defines, or else another of the same folder.
func (x *run) include(t *template.Template, name string, data any) (string, error) {
	x.includes++
	defer func() { x.includes-- }()
	if x.includes > maxIncludes {
		return "", errIncludes
	}
	var out []byte
	var faults []Fault
	name = x.standIns.restore(name)
	if defined := t.Lookup(name); defined != nil && defined != t {
		out, faults = x.template(defined, data, 0)
	} else if text, found := x.req.include(name); found {
		var p *parsed
		if p, faults = x.renderer.parse(text); faults == nil {
			x.steps += stepsToBind
			out, faults = x.template(p.bind(x), data, len(text))
		}
	} else {
		return "", includeError{Fault{Unset: true, Message: fmt.Sprintf("there is no template %q; "+
			"define it in this file, or put it in the same folder", name)}}
	}
	if faults == nil {
		return string(out), nil
	}
	fault := faults[0]
	if x.includes == 1 || fault.Message != errIncludes.Error() {
		fault.Message = (&Error{name, faults}).Error()
	}
	return "", includeError{fault}
}

// keepBraces is for the templates of Docker, Helm, Jinja and the like, in a file that a config contains.
const keepBraces = "; or, if these braces are another program's, keep them by writing {{\"{{\"}} for each {{"

func templateFault(err error) []Fault {
	match := templateLine.FindStringSubmatch(err.Error())
	if match == nil {
		return faultf("%v", err)
	}
	line, _ := strconv.Atoi(match[1])
	fault := Fault{Line: line, Field: match[2], Message: match[3]}
	inner, included := errors.AsType[includeError](err)
	key, function := missingKey.FindStringSubmatch(fault.Message), unknownFunc.FindStringSubmatch(fault.Message)
	switch {
	case included:
		fault.Unset, fault.key, fault.inQuery, fault.Always = inner.Unset, inner.key, inner.inQuery, inner.Always
	case errors.Is(err, errNoValue):
		fault.Field, fault.Unset = "index", true
	case function != nil:
		fault.Message = fmt.Sprintf("there is no function %q; a variable begins with a dot, as in .%[1]s, "+
			"and the functions beside Go's own are "+functionNames+keepBraces, function[1])
	case key != nil:
		fault.Unset = true
		fault.key, _ = strconv.Unquote(key[1])
		fault.Message = fmt.Sprintf("has no value; add %s to the group's metadata"+keepBraces, key[1])
		fault.inQuery = strings.Contains(fault.Field, ".query.")
		if fault.inQuery {
			fault.Message = fmt.Sprintf("has no value; add %s to the query of the config's URL", key[1])
		}
	case !strings.Contains(err.Error(), ": executing "): // it cannot be parsed
		fault.Message += keepBraces
	}
	return []Fault{fault}
}
