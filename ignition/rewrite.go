package ignition

import (
	"strconv"
	"text/template/parse"
)

// Only rewritten templates call these functions.
const (
	printFunction    = "_print"
	foundFunction    = "_found"
	optionalFunction = "_optional"
)

// rewrite changes a parsed template in three ways that text/template has no
// option for: loops are bounded, nothing prints as "<no value>", and default may
// be given a variable that is not set.
func rewrite(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.ActionNode:
			allowUnset(node.Pipe)
			guardPrint(node.Pipe)
		case *parse.TemplateNode:
			allowUnset(node.Pipe)
		case *parse.IfNode:
			rewriteBranch(&node.BranchNode)
		case *parse.RangeNode:
			rewriteBranch(&node.BranchNode)
		case *parse.WithNode:
			rewriteBranch(&node.BranchNode)
		}
	}
	// Execution cannot be interrupted, but a write can fail. So every block begins with an empty write.
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

func rewriteBranch(branch *parse.BranchNode) {
	allowUnset(branch.Pipe)
	rewrite(branch.List)
	rewrite(branch.ElseList)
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

func allowUnset(pipe *parse.PipeNode) {
	if pipe == nil {
		return
	}
	for i, command := range pipe.Cmds {
		feedsDefault := len(command.Args) == 1 && i+1 < len(pipe.Cmds) && calls(pipe.Cmds[i+1], "default")
		for j, arg := range command.Args {
			if inner, ok := arg.(*parse.PipeNode); ok {
				allowUnset(inner)
			} else if feedsDefault || j > 0 && calls(command, "default") {
				command.Args[j] = optional(arg)
			}
		}
	}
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
