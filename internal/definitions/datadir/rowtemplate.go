package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	syntax "text/template/parse"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

// rowTemplate is one string of a definition that has for_each. It has no loop and no variable, so what it
// gives is about as long as it and its cells are.
type rowTemplate struct {
	*template.Template
	// names are the columns that it reads, as it spells them.
	names, columns []string
	actions        []action
}

// action is a pair of braces that prints a cell.
type action struct {
	columns []string
	// optional is true if it goes through default, and quoted if it ends with quote.
	optional, quoted bool
}

// mark is put round what each action prints, so that each can be checked. No cell has one.
const mark = "\x00"

var rowFunctions = template.FuncMap{
	"default": func(fallback, cell string) string { return cmp.Or(cell, fallback) },
	"lower":   strings.ToLower,
	"upper":   strings.ToUpper,
	"quote":   func(cell string) string { return "'" + strings.ReplaceAll(cell, "'", `'\''`) + "'" },
}

var (
	goFunctions  = []string{"and", "or", "not", "eq", "ne", "index", "slice"}
	errRowSyntax = errors.New("may use only columns, as in {{.name}}, with if, " + strings.Join(goFunctions, ", ") +
		`, default, lower, upper and quote; to keep another program's braces, write {{"{{"}} for each {{`)
	errBadBraces = fmt.Errorf("is not a valid template; it %w", errRowSyntax)
)

// newRowTemplate returns errors that do not quote the text, which may be a secret's.
func newRowTemplate(text string) (*rowTemplate, error) {
	const maxBraces = 1000 // the parser recurses
	if strings.Count(text, "{{")+strings.Count(text, "(") > maxBraces {
		return nil, fmt.Errorf("has more than the limit of %d braces and brackets; make it a file of a bundle", maxBraces)
	}
	parsed, err := template.New("").Funcs(rowFunctions).Parse(text)
	if err != nil || strings.Contains(text, mark) || len(parsed.Templates()) > 1 {
		return nil, errBadBraces
	}
	t := &rowTemplate{Template: parsed}
	return t, t.prepare(parsed.Root)
}

func (t *rowTemplate) prepare(list *syntax.ListNode) error {
	if list == nil {
		return nil
	}
	var nodes []syntax.Node
	for _, node := range list.Nodes {
		var a action
		var err error
		switch node := node.(type) {
		case *syntax.TextNode, *syntax.CommentNode:
		case *syntax.IfNode:
			err = cmp.Or(t.scan(node.Pipe, new(action)), t.prepare(node.List), t.prepare(node.ElseList))
		case *syntax.ActionNode:
			err = t.scan(node.Pipe, &a)
		default:
			err = errRowSyntax
		}
		if err != nil {
			return err
		}
		if a.columns == nil {
			nodes = append(nodes, node)
			continue
		}
		text := func(text string) syntax.Node { return &syntax.TextNode{NodeType: syntax.NodeText, Text: []byte(text)} }
		nodes = append(nodes, text(mark+strconv.Itoa(len(t.actions))+mark), node, text(mark))
		t.actions = append(t.actions, a)
	}
	list.Nodes = nodes
	return nil
}

// scan notes the columns that a pipeline reads.
func (t *rowTemplate) scan(pipe *syntax.PipeNode, a *action) error {
	read := func(name string) {
		column := sheet.ColumnName(name)
		t.names, t.columns, a.columns = append(t.names, name), append(t.columns, column), append(a.columns, column)
	}
	for _, command := range pipe.Cmds {
		args := command.Args
		if a.quoted || len(pipe.Decl) > 0 { // nothing may undo the quotes, or double them
			return errRowSyntax
		}
		if len(args) == 3 && args[0].String() == "index" && args[1].Type() == syntax.NodeDot &&
			args[2].Type() == syntax.NodeString {
			read(args[2].(*syntax.StringNode).Text) // which is how a name that begins with a digit is written
			continue
		}
		for _, arg := range args {
			if !t.scanArgument(arg, a, read) {
				return errRowSyntax
			}
		}
	}
	return nil
}

func (t *rowTemplate) scanArgument(arg syntax.Node, a *action, read func(name string)) (allowed bool) {
	switch arg := arg.(type) {
	case *syntax.FieldNode:
		read(arg.Ident[0])
		return len(arg.Ident) == 1
	case *syntax.IdentifierNode:
		a.optional, a.quoted = a.optional || arg.Ident == "default", a.quoted || arg.Ident == "quote"
		return rowFunctions[arg.Ident] != nil || slices.Contains(goFunctions, arg.Ident)
	case *syntax.PipeNode:
		var inner action
		err := t.scan(arg, &inner)
		a.columns, a.optional = append(a.columns, inner.columns...), a.optional || inner.optional
		return err == nil && !inner.quoted
	case *syntax.StringNode:
		return !strings.Contains(arg.Text, mark)
	}
	return arg.Type() == syntax.NodeNumber
}

// wholeColumn returns the column of a template that is one action on one column, or "".
func (t *rowTemplate) wholeColumn() string {
	if len(t.Root.Nodes) == 3 && len(t.actions) == 1 && len(t.names) == 1 {
		return t.actions[0].columns[0]
	}
	return ""
}

// landing is how a field's text is read later, which decides what a cell may have in it there.
type landing int

const (
	inText landing = iota
	// inScript is bash. inWord is a path, or what becomes part of a boot script or of another template.
	inScript
	inWord
)

var word = regexp.MustCompile(`^[\pL\pN_/][\pL\pN_.,:/@+=%-]*$`)

// filled is what a template gives for one row.
type filled struct {
	text string
	// odd is true if a cell in it could be syntax in a later template's output.
	odd bool
}

// cellError is a fault of some columns of a row.
type cellError struct {
	columns []string
	message string
}

func (t *rowTemplate) fill(cells map[string]string, in landing) (f filled, _ *cellError) {
	var out strings.Builder
	if err := t.Execute(&out, cells); err != nil {
		return f, &cellError{t.columns, "does not suit its template; check the arguments of its functions"}
	}
	parts := strings.Split(out.String(), mark) // text, and then each action's index, its output and more text
	for i := 1; i < len(parts); i += 3 {
		n, _ := strconv.Atoi(parts[i])
		a, cell := t.actions[n], parts[i+1]
		if message := a.check(cell, in); message != "" {
			return f, &cellError{a.columns, message}
		}
		parts[i], f.odd = "", f.odd || !groups.IsPlain(cell)
	}
	f.text = strings.Join(parts, "")
	return f, nil
}

func (a action) check(cell string, in landing) string {
	const plain = "has more than letters, digits and _.,:/@+=%- in it, or does not begin with a letter or a digit"
	switch {
	case cell == "" || a.quoted && cell == "''":
		if !a.optional { // an empty cell would make certs/{{.name}} every machine's folder
			return fmt.Sprintf(`is empty; fill it in, or if it may be, write {{default "" .%s}}`, a.columns[0])
		}
	case in == inText, in == inScript && a.quoted, word.MatchString(cell) && !strings.Contains(cell, ".."):
	case in == inScript:
		return fmt.Sprintf("%s, which a script may read as syntax; write {{quote .%s}}, outside any other quotes",
			plain, a.columns[0])
	default:
		return plain + ", which would not stay text here; correct the cell"
	}
	return ""
}
