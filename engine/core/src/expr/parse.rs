//! Parses an expression or a statement, and holds it to the limits on length and depth.
//!
//! Everything after this walks expressions by recursion. So what comes out is at most 128 levels deep, with each long
//! chain of `AND` or `OR` rebuilt as a balanced tree.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use hashbrown::HashMap;

use super::ast::{AccessExpr, BinaryOperator, Expr, Query, Statement, TableFactor, Value, VisitMut, VisitorMut};
use super::walk;
use crate::names::excerpt;
use crate::{Error, Result};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 128;
/// On a syntax error after a dot, the parser reads the rest again, so each dot doubles its time. So does `INTERVAL`.
const MAX_DOTS: usize = 8;
/// A plan is as deep as its joins and unions are many.
const MAX_TABLES: usize = 1000;

pub(crate) fn parse(text: &str) -> Result<Expr> {
    read(text, tokenize(text)?, false, |parser| parser.parse_expr())
}

/// Parses `expression` or `expression as name`.
pub(crate) fn parse_named(text: &str) -> Result<(Expr, Option<String>)> {
    let mut name = None;
    let expr = read(text, tokenize(text)?, false, |parser| {
        let expr = parser.parse_expr()?;
        name = parser.parse_keyword(Keyword::AS).then(|| parser.parse_identifier()).transpose()?;
        Ok(expr)
    })?;
    Ok((expr, name.map(|name| name.value)))
}

/// Parses one statement, with its names in lower case. Also returns how aliases and quoted names were spelt.
pub(crate) fn parse_statement(text: &str) -> Result<(Statement, HashMap<String, String>)> {
    let (mut tokens, mut spellings, mut tables) = (tokenize(text)?, HashMap::new(), 0);
    let mut before = Keyword::NoKeyword;
    for TokenWithSpan { token, .. } in &mut tokens {
        let Token::Word(word) = token else { continue };
        tables += usize::from(matches!(word.keyword, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT));
        let lower = word.value.to_lowercase();
        let spelling = std::mem::replace(&mut word.value, lower);
        // In `CAST(x AS DATE)` it is a type.
        let is_type = word.keyword != Keyword::NoKeyword && spelling == spelling.to_uppercase();
        let is_alias = std::mem::replace(&mut before, word.keyword) == Keyword::AS && !is_type;
        if word.quote_style.is_some() || is_alias {
            spellings.insert(word.value.clone(), spelling);
        }
    }
    if tables > MAX_TABLES {
        return Err(too_many_tables());
    }
    let statement = read(text, tokens, true, |parser| {
        let statement = parser.parse_statement()?;
        while parser.consume_token(&Token::SemiColon) {}
        Ok(statement)
    })?;
    Ok((statement, spellings))
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(Error::Query(format!(
            "an expression or a statement may be at most 1 MiB long, and this has {} bytes",
            text.len()
        )));
    }
    let tokens =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|it| refusal(text, it.into()))?;
    if has_too_many_dots(tokens.iter().map(|it| &it.token)) {
        return Err(Error::Query(format!(
            "a name may have at most {MAX_DOTS} dots, and `INTERVAL` may nest no deeper"
        )));
    }
    if opens_too_much(&tokens) { Err(too_deep()) } else { Ok(tokens) }
}

/// Reads all of `tokens` as one thing.
fn read<T: VisitMut>(
    text: &str,
    tokens: Vec<TokenWithSpan>,
    is_statement: bool,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    // The parser builds `a + b + …` in a loop, but dropping it takes a frame for each term.
    let stack_bytes = (64 << 10) + 256 * tokens.len();
    stacker::maybe_grow(stack_bytes, 2 * stack_bytes, || {
        let mut parser =
            Parser::new(&GenericDialect).with_recursion_limit(3 * MAX_DEPTH).with_tokens_with_locations(tokens);
        let mut parsed = parse(&mut parser).map_err(|it| refusal(text, it))?;
        parser.expect_token(&Token::EOF).map_err(|it| refusal(text, it))?;
        match walk::edit(&mut parsed, &mut Shape { is_statement, ..Shape::default() }) {
            ControlFlow::Continue(()) => Ok(parsed),
            ControlFlow::Break(error) => Err(*error),
        }
    })
}

fn refusal(text: &str, error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
            Error::Query(format!("can't parse `{}`: {}", excerpt(text), excerpt(&cause)))
        }
    }
}

fn too_many_tables() -> Error {
    Error::Query("a statement may join or unite at most 1,000 tables and queries".into())
}

/// Finds deep nesting before the parser does, which would back out and try each keyword as a name.
fn opens_too_much(tokens: &[TokenWithSpan]) -> bool {
    let (mut open, mut negations) = (0usize, 0);
    tokens.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).any(|TokenWithSpan { token, .. }| {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => open += 1,
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => open = open.saturating_sub(1),
            _ => {}
        }
        negations = if keyword == Keyword::NOT { negations + 1 } else { 0 };
        open.max(negations) > MAX_DEPTH
    })
}

/// Whether a syntax error among `tokens` could take the parser exponential time. The server's catalog asks too.
///
/// The dots of a name count with those of any name that it is an argument or a subscript of.
#[doc(hidden)]
pub fn has_too_many_dots<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> bool {
    let (mut dots, mut outer, mut follows_dot) = (0, Vec::new(), false);
    tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_))).any(|token| {
        let is_dot = *token == Token::Period || matches!(token, Token::Word(it) if it.keyword == Keyword::INTERVAL);
        match token {
            _ if is_dot => dots += 1,
            Token::LParen | Token::LBracket => outer.push(dots),
            Token::RParen | Token::RBracket => dots = outer.pop().unwrap_or(0),
            _ if follows_dot => {}
            _ => dots = outer.last().copied().unwrap_or(0),
        }
        follows_dot = is_dot;
        dots > MAX_DOTS
    })
}

fn too_deep() -> Error {
    Error::Query(format!("an expression may nest at most {MAX_DEPTH} levels deep"))
}

/// The top-level `AND` terms of a condition, through any parentheses.
pub(crate) fn conjuncts(condition: Expr) -> Vec<Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![condition]);
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([*right, *left]),
            Expr::Nested(inner) => pending.push(*inner),
            term => terms.push(term),
        }
    }
    terms
}

/// Measures depth, balances chains, and refuses what only a statement may hold.
#[derive(Default)]
struct Shape {
    /// For each enclosing node: its depth, and its operator if that is `AND` or `OR`.
    ancestors: Vec<(usize, Option<BinaryOperator>)>,
    is_statement: bool,
    tables: usize,
}

impl VisitorMut for Shape {
    type Break = Box<Error>;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Box<Error>> {
        let (above, above_chain) = self.ancestors.last().cloned().unwrap_or_default();
        let chain = match expr {
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => Some(op.clone()),
            Expr::CompoundFieldAccess { access_chain, .. } => {
                access_chain.iter_mut().for_each(quote_field);
                None
            }
            Expr::Function(call) if call.over.is_some() && !self.is_statement => {
                return ControlFlow::Break(Error::Query("an expression can't hold a window function".into()).into());
            }
            _ => None,
        };
        let continues = chain.is_some() && chain == above_chain;
        if let Some(operator) = chain.as_ref().filter(|_| !continues) {
            balance(expr, operator);
        }
        let flat = matches!(expr, Expr::Nested(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_));
        let depth = above + usize::from(!flat && !continues);
        self.ancestors.push((depth, chain));
        if depth > MAX_DEPTH { ControlFlow::Break(too_deep().into()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Box<Error>> {
        self.ancestors.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Box<Error>> {
        match self.is_statement {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(Error::Query("an expression can't hold a subquery".into()).into()),
        }
    }

    fn pre_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Box<Error>> {
        self.tables += 1;
        if self.tables > MAX_TABLES { ControlFlow::Break(too_many_tables().into()) } else { ControlFlow::Continue(()) }
    }
}

/// Keeps the `band` of `risk(a, b).band` from being bound as a column.
fn quote_field(access: &mut AccessExpr) {
    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
        *access = AccessExpr::Dot(Expr::value(Value::DoubleQuotedString(std::mem::take(&mut name.value))));
    }
}

/// Rebuilds the chain of `operator` that leans left from `expr`, keeping the order of its terms.
fn balance(expr: &mut Expr, operator: &BinaryOperator) {
    let mut terms = Vec::new();
    let mut rest = std::mem::replace(expr, Expr::value(Value::Null));
    while let Expr::BinaryOp { left, op, right } = &mut rest
        && op == operator
    {
        terms.push(std::mem::replace(&mut **right, Expr::value(Value::Null)));
        rest = std::mem::replace(&mut **left, Expr::value(Value::Null));
    }
    terms.push(rest);
    *expr = join(terms.len(), &mut terms, operator);
}

/// Joins the last `count` of `reversed`.
fn join(count: usize, reversed: &mut Vec<Expr>, operator: &BinaryOperator) -> Expr {
    if count == 1 {
        return reversed.pop().expect("the terms were counted");
    }
    let left = join(count.div_ceil(2), reversed, operator).into();
    Expr::BinaryOp { left, op: operator.clone(), right: join(count / 2, reversed, operator).into() }
}
