package ignition

import (
	"slices"
	"strconv"
	"text/template/parse"
)

// Only rewritten templates call these functions.
const (
	printFunction    = "_print"
	foundFunction    = "_found"
	optionalFunction = "_optional"
	madeFunction     = "_made"
	descendFunction  = "_descend"
	ascendFunction   = "_ascend"
)

// rewrite changes a parsed template in three ways that text/template has no option for: its time and memory
// are bounded, nothing prints as "<no value>", and default may be given a variable that is not set.
// It returns the depth of the deepest block or parenthesis.
func rewrite(list *parse.ListNode) (nesting int) {
	if list == nil {
		return 0
	}
	// Execution cannot be interrupted, but a write can fail. So an empty write begins every block,
	// and follows every action that writes nothing.
	step := &parse.TextNode{NodeType: parse.NodeText}
	nodes := []parse.Node{step}
	for _, node := range list.Nodes {
		var depth int
		switch node := node.(type) {
		case *parse.ActionNode:
			depth = rewritePipe(node.Pipe)
			guardPrint(node.Pipe)
		case *parse.TemplateNode:
			nesting = max(nesting, rewritePipe(node.Pipe))
			nodes = append(nodes, action(node.Pos, descendFunction), node, action(node.Pos, ascendFunction))
			continue
		case *parse.IfNode:
			depth = rewriteBranch(&node.BranchNode)
		case *parse.RangeNode:
			depth = rewriteBranch(&node.BranchNode)
		case *parse.WithNode:
			depth = rewriteBranch(&node.BranchNode)
		}
		nesting, nodes = max(nesting, depth), append(nodes, node)
		if a, isAction := node.(*parse.ActionNode); node.Type() != parse.NodeText && (!isAction || a.Pipe.Decl != nil) {
			nodes = append(nodes, step)
		}
	}
	list.Nodes = nodes
	return nesting
}

func rewriteBranch(branch *parse.BranchNode) (nesting int) {
	return 1 + max(rewritePipe(branch.Pipe), rewrite(branch.List), rewrite(branch.ElseList))
}

func action(at parse.Pos, function string) *parse.ActionNode {
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{call(at, function)}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: pipe}
}

func call(at parse.Pos, function string, args ...parse.Node) *parse.CommandNode {
	args = append([]parse.Node{parse.NewIdentifier(function).SetPos(at)}, args...)
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: args}
}

func calls(command *parse.CommandNode, function string) bool {
	name, ok := command.Args[0].(*parse.IdentifierNode)
	return ok && name.Ident == function
}

// guardPrint makes a null print as nothing, and a failed index a fault.
func guardPrint(pipe *parse.PipeNode) {
	if len(pipe.Decl) > 0 {
		return
	}
	guard := printFunction
	if calls(pipe.Cmds[len(pipe.Cmds)-1], "index") {
		guard = foundFunction
	}
	pipe.Cmds = append(pipe.Cmds, call(pipe.Pos, guard))
}

func rewritePipe(pipe *parse.PipeNode) (nesting int) {
	if pipe == nil {
		return 0
	}
	var commands []*parse.CommandNode
	for i, command := range pipe.Cmds {
		feedsDefault := len(command.Args) == 1 && i+1 < len(pipe.Cmds) && calls(pipe.Cmds[i+1], "default")
		for j, arg := range command.Args {
			if chain, ok := arg.(*parse.ChainNode); ok {
				arg = chain.Node
			}
			if inner, ok := arg.(*parse.PipeNode); ok {
				nesting = max(nesting, 1+rewritePipe(inner))
			} else if feedsDefault || j > 0 && calls(command, "default") {
				command.Args[j] = optional(command.Args[j])
			}
		}
		commands = append(commands, command)
		if slices.ContainsFunc(textMakers, func(name string) bool { return calls(command, name) }) {
			commands = append(commands, call(command.Pos, madeFunction))
		}
	}
	pipe.Cmds = commands
	return nesting
}

// optional turns .a.b into a call that gives nil where a key is missing.
func optional(node parse.Node) parse.Node {
	var from parse.Node
	var keys []string
	at := node.Position()
	switch node := node.(type) {
	case *parse.FieldNode:
		from, keys = &parse.DotNode{NodeType: parse.NodeDot, Pos: at}, node.Ident
	case *parse.VariableNode:
		from, keys = &parse.VariableNode{NodeType: parse.NodeVariable, Pos: at, Ident: node.Ident[:1]}, node.Ident[1:]
	default:
		return node
	}
	lookUp := call(at, optionalFunction, from)
	for _, key := range keys {
		name := &parse.StringNode{NodeType: parse.NodeString, Pos: at, Quoted: strconv.Quote(key), Text: key}
		lookUp.Args = append(lookUp.Args, name)
	}
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{lookUp}}
}
