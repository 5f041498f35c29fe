package provider

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// expression is an HCL expression as it is written. Its methods evaluate nothing: they follow
// references to every place where the value may have been written. They need no check for
// cycles, because Terraform refuses one before it calls a provider.
type expression struct {
	hcl.Expression
	scope *scope
}

// opaque stands for a value that the files do not show, such as what yamldecode returns.
var opaque = expression{hcl.StaticExpr(cty.DynamicVal, hcl.Range{}), nil}

// scope is what the names in an expression refer to.
type scope struct {
	module *module
	// loops has the collection that each loop variable runs over. That of for_each is "each".
	loops map[string]expression
}

func (e expression) part(inner hcl.Expression) expression { return expression{inner, e.scope} }

// text returns the value of a literal string, or "".
func (e expression) text() string {
	if e.Expression == nil {
		return ""
	}
	// With a nil context, a template in a JSON file would be taken for a literal.
	value, diags := e.Value(&hcl.EvalContext{})
	if !diags.HasErrors() && value.IsKnown() && !value.IsNull() && value.Type() == cty.String {
		return value.AsString()
	}
	return ""
}

// pattern returns a regular expression that matches every string which this may be.
func (e expression) pattern() string {
	var choices []string
	for _, origin := range e.origins() {
		choice := ".*"
		if text := origin.text(); text != "" {
			choice = regexp.QuoteMeta(text)
		} else if template, ok := origin.Expression.(*hclsyntax.TemplateExpr); ok {
			choice = ""
			for _, part := range template.Parts {
				choice += origin.part(part).pattern()
			}
		}
		choices = append(choices, choice)
	}
	return "(?s:" + cmp.Or(strings.Join(choices, "|"), ".*") + ")"
}

func flatMap(all []expression, each func(expression) []expression) (results []expression) {
	for _, e := range all {
		results = append(results, each(e)...)
	}
	return results
}

// origins returns the expressions that may give this one its value.
func (e expression) origins() []expression {
	var next []expression
	switch x := e.Expression.(type) {
	case nil:
	case *hclsyntax.ParenthesesExpr:
		next = []expression{e.part(x.Expression)}
	case *hclsyntax.TemplateWrapExpr:
		next = []expression{e.part(x.Wrapped)}
	case *hclsyntax.ConditionalExpr:
		next = []expression{e.part(x.TrueResult), e.part(x.FalseResult)}
	case *hclsyntax.IndexExpr:
		next = e.part(x.Collection).elements()
	case *hclsyntax.RelativeTraversalExpr:
		next = follow([]expression{e.part(x.Source)}, x.Traversal)
	case *hclsyntax.ScopeTraversalExpr:
		next = e.scope.lookUp(x.Traversal)
	case *hclsyntax.FunctionCallExpr:
		next = e.passedOn(x)
	default:
		return []expression{e}
	}
	return flatMap(next, expression.origins)
}

// passedOn returns the arguments whose entries a function returns unchanged.
func (e expression) passedOn(call *hclsyntax.FunctionCallExpr) (arguments []expression) {
	for i, argument := range call.Args {
		if call.ExpandFinal && i == len(call.Args)-1 {
			arguments = append(arguments, e.part(argument).elements()...)
		} else {
			arguments = append(arguments, e.part(argument))
		}
	}
	first, defaults := arguments[:min(1, len(arguments))], arguments[min(2, len(arguments)):]
	switch call.Name {
	case "concat", "flatten", "merge", "values", "slice", "distinct", "reverse", "tolist", "toset", "tomap",
		"try", "coalesce", "coalescelist", "sensitive", "nonsensitive":
		return arguments
	case "lookup":
		return append(flatMap(first, expression.elements), defaults...)
	case "element", "one":
		return flatMap(first, expression.elements)
	}
	return []expression{opaque}
}

func stepName(step hcl.Traverser) string {
	switch step := step.(type) {
	case hcl.TraverseRoot:
		return step.Name
	case hcl.TraverseAttr:
		return step.Name
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString()
		}
	}
	return ""
}

// named returns what the beginning of a reference names, and the steps that remain.
func (s *scope) named(reference hcl.Traversal) ([]expression, hcl.Traversal) {
	root := reference.RootName()
	collection, loops := s.loops[root]
	if loops && root != "each" {
		return collection.elements(), reference[1:]
	}
	if len(reference) < 2 {
		return []expression{opaque}, nil
	}
	switch name, rest := stepName(reference[1]), reference[2:]; {
	case loops && name == "value":
		return collection.elements(), rest
	case root == "local":
		return s.module.locals[name], rest
	case root == "var":
		return s.module.variables[name], rest
	case root == "module" && len(rest) > 0 && s.module.children[name] != nil:
		if output := s.module.children[name].outputs[stepName(rest[0])]; output != nil {
			return output, rest[1:]
		}
	}
	return []expression{opaque}, nil
}

func (s *scope) lookUp(reference hcl.Traversal) []expression { return follow(s.named(reference)) }

func follow(from []expression, steps hcl.Traversal) []expression {
	for _, step := range steps {
		from = flatMap(from, func(e expression) []expression {
			if name := stepName(step); name != "" {
				return e.attribute(name)
			}
			return e.elements()
		})
	}
	return from
}

// member is a key of an object as it is written, and its value.
type member struct{ key, value expression }

func (e expression) members() (members []member) {
	for _, origin := range e.origins() {
		pairs, _ := hcl.ExprMap(origin.Expression) // anything but an object has none
		for _, pair := range pairs {
			members = append(members, member{origin.part(pair.Key), origin.part(pair.Value)})
		}
	}
	return members
}

func (e expression) attribute(name string) (values []expression) {
	for _, origin := range e.origins() {
		if !origin.isObject() {
			values = append(values, origin.elements()...)
		}
		for _, m := range origin.members() {
			if key := m.key.text(); key == name || key == "" {
				values = append(values, m.value)
			}
		}
	}
	return values
}

// elements returns what a list or a map may contain.
func (e expression) elements() (elements []expression) {
	for _, origin := range e.origins() {
		if loop, ok := origin.Expression.(*hclsyntax.ForExpr); ok {
			inner := &scope{origin.scope.module, map[string]expression{}}
			maps.Copy(inner.loops, origin.scope.loops)
			inner.loops[loop.ValVar] = origin.part(loop.CollExpr)
			elements = append(elements, expression{loop.ValExpr, inner})
		} else if !origin.isList() && !origin.isObject() && !origin.isNull() {
			elements = append(elements, opaque)
		}
		items, _ := hcl.ExprList(origin.Expression) // anything but a list has none
		for _, item := range items {
			elements = append(elements, origin.part(item))
		}
		for _, m := range origin.members() {
			elements = append(elements, m.value)
		}
	}
	return elements
}

func (e expression) isList() bool {
	if loop, ok := e.Expression.(*hclsyntax.ForExpr); ok {
		return loop.KeyExpr == nil
	}
	_, diags := hcl.ExprList(e.Expression)
	return !diags.HasErrors()
}

func (e expression) isObject() bool {
	_, diags := hcl.ExprMap(e.Expression)
	return !diags.HasErrors()
}

func (e expression) isNull() bool {
	value, diags := e.Value(nil)
	return !diags.HasErrors() && value.IsNull()
}

// isTraced reports whether the files spell out each key that an origin may have.
func (e expression) isTraced() bool {
	computedKey := func(m member) bool { return m.key.text() == "" }
	return e.isNull() || e.isObject() && !slices.ContainsFunc(e.members(), computedKey)
}

// entries returns the objects of a list or a map, including those in nested lists, as flatten would.
func (e expression) entries() []expression {
	return flatMap(flatMap(e.elements(), expression.origins), func(element expression) []expression {
		if element.isList() {
			return element.entries()
		}
		return []expression{element}
	})
}

// notResources has the first names of the references that are not to a managed resource or a module.
var notResources = []string{"local", "var", "data", "ephemeral", "path", "terraform", "tofu", "count", "each"}

// resources returns the references to resources and modules that the value is made from.
func (e expression) resources() (references []hcl.Traversal) {
	if e.Expression == nil {
		return nil
	}
	for _, reference := range e.Variables() {
		if collection, loops := e.scope.loops[reference.RootName()]; loops {
			references = append(references, collection.resources()...)
		} else if !slices.Contains(notResources, reference.RootName()) {
			references = append(references, reference)
		}
		for _, origin := range e.scope.lookUp(reference) {
			references = append(references, origin.resources()...)
		}
	}
	return references
}
