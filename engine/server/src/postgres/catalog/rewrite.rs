//! Turns a query of the catalog, as PostgreSQL takes it, into one of the same meaning that DataFusion takes.

use std::collections::HashSet;
use std::ops::ControlFlow;

use ashlar_cube::datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, Select,
    SelectItem, Statement, Value as Literal, VisitorMut,
};
use ashlar_cube::datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use ashlar_cube::datafusion::sql::sqlparser::parser::Parser;
use ashlar_cube::datafusion::sql::sqlparser::tokenizer::Token;
use ashlar_cube::walk;
use ashlar_cube::{Value, has_too_many_dots};
use datafusion_postgres::datafusion_pg_catalog::sql::rules::{
    FixArrayLiteral, RewriteArrayAnyAllOperation, SqlStatementRewriteRule,
};

use super::functions::Caller;
use super::{bounds, vacant, word};
use crate::postgres::fault::{BAD_STATEMENT, UNSUPPORTED};
use crate::postgres::{Fault, Result};

/// DataFusion wants each column's name to be unique, so a repeated one has this and a number after it.
const REPEAT_MARK: char = '\u{1}';

/// With `params`, each placeholder becomes its value.
pub fn parse(tokens: &[Token], params: Option<&[Value]>, caller: &Caller) -> Result<Statement> {
    let plain = plain_tokens(tokens, params)?;
    if tokens.len() > bounds::MAX_TOKENS || has_too_many_dots(&plain) {
        return Err(bounds::too_complex());
    }
    let parsed = Parser::new(&PostgreSqlDialect {}).with_tokens(plain).parse_statements();
    let mut statements = parsed.map_err(|error| Fault::new(BAD_STATEMENT, error.to_string()))?;
    let Some(mut statement @ Statement::Query(_)) = statements.pop() else {
        return Err(Fault::new(BAD_STATEMENT, "the catalog can only be queried"));
    };
    bounds::check_size(&statement)?;
    walk::edit(&mut statement, &mut Rewrite { caller }).break_value().map_or(Ok(()), Err)?;
    let statement = RewriteArrayAnyAllOperation.rewrite(FixArrayLiteral.rewrite(statement));
    bounds::check_growth(&statement)?;
    Ok(statement)
}

pub fn param_number(token: &Token) -> Option<u16> {
    let Token::Placeholder(name) = token else { return None };
    name.strip_prefix('$')?.parse().ok()
}

pub fn shown_name(name: &str) -> &str {
    name.split(REPEAT_MARK).next().unwrap_or(name)
}

/// A name without its schema, in lower case.
pub fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

/// What PostgreSQL calls a column of a result. `None` for a `*`.
pub fn column_name(item: &SelectItem) -> Option<String> {
    let spell = |name: &Ident| if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() };
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(spell(alias)),
        SelectItem::UnnamedExpr(expr) => match uncast(expr) {
            Expr::Identifier(name) => Some(spell(name)),
            Expr::CompoundIdentifier(names) => names.last().map(spell),
            Expr::Function(call) => Some(last_name(&call.name)),
            _ => Some("?column?".into()),
        },
        _ => None,
    }
}

/// Drops `pg_catalog.`, the only schema of tables, types, functions and operators here. A value goes in as one token,
/// so no text in it is ever read as SQL.
fn plain_tokens(mut tokens: &[Token], params: Option<&[Value]>) -> Result<Vec<Token>> {
    let mut plain = Vec::new();
    while let [token, rest @ ..] = tokens {
        tokens = rest;
        match (param_number(token).zip(params), rest) {
            (_, [Token::Period, rest @ ..]) if word(token).eq_ignore_ascii_case("pg_catalog") => tokens = rest,
            (Some((number, params)), _) => plain.push(match params.get(usize::from(number).wrapping_sub(1)) {
                Some(Value::Text(text)) => Token::SingleQuotedString(text.clone()),
                Some(Value::Int(number)) => Token::Number(number.to_string(), false),
                Some(Value::Bool(truth)) => Token::make_keyword(&truth.to_string()),
                Some(Value::Null) => Token::make_keyword("null"),
                _ => return Err(Fault::new(UNSUPPORTED, format!("${number} must be text, an integer or a bool here"))),
            }),
            _ => plain.push(token.clone()),
        }
    }
    let text_bytes = plain.iter().map(|token| if let Token::SingleQuotedString(text) = token { text.len() } else { 0 });
    if text_bytes.sum::<usize>() > bounds::MAX_TEXT_BYTES {
        return Err(bounds::too_complex());
    }
    Ok(plain)
}

struct Rewrite<'a> {
    caller: &'a Caller<'a>,
}

impl VisitorMut for Rewrite<'_> {
    type Break = Fault;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        if vacant::is_vacant(&query.body) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        vacant::reduce(select);
        name_columns(&mut select.projection);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        match self.replacement(expr) {
            Ok(Some(other)) => *expr = other,
            Ok(None) => {}
            Err(fault) => return ControlFlow::Break(fault),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        let is_null = |expr: &Expr| matches!(expr, Expr::Value(it) if it.value == Literal::Null);
        match expr {
            // Its conditions may be beyond DataFusion, and no longer matter.
            Expr::Case { conditions, else_result, .. }
                if conditions.iter().all(|case| is_null(&case.result))
                    && else_result.as_deref().is_none_or(is_null) =>
            {
                *expr = Expr::value(Literal::Null);
            }
            Expr::BinaryOp { op, .. } => spell_out(op),
            Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
                let escape = escape_char.as_ref().and_then(|it| it.value.clone().into_string()?.parse().ok());
                if let Some((text, escape)) = joined_text(pattern).zip(escape) {
                    **pattern = Expr::value(Literal::SingleQuotedString(with_backslashes(&text, escape)));
                    *escape_char = None;
                }
            }
            Expr::Collate { expr: inner, .. } => *expr = inner.as_ref().clone(),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Rewrite<'_> {
    fn replacement(&self, expr: &Expr) -> Result<Option<Expr>> {
        let constant = |name: &str, argument| self.caller.constant(name, argument).map(|it| it.map(Expr::value));
        Ok(match expr {
            Expr::Subquery(query) if vacant::is_vacant(&query.body) => Some(Expr::value(Literal::Null)),
            Expr::Exists { subquery, negated } if vacant::is_vacant(&subquery.body) => {
                Some(Expr::value(Literal::Boolean(*negated)))
            }
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("current_schema") => {
                constant("current_schema", None)?
            }
            Expr::Function(Function { args: FunctionArguments::Subquery(query), .. })
                if vacant::is_vacant(&query.body) =>
            {
                Some(call("cast(array[] as text[])", expr))
            }
            Expr::Function(call) => match (last_name(&call.name).as_str(), first_argument(call)) {
                // psql lists the options of a table, which has none, with a subquery over an array.
                ("array_to_string", Some(array)) if array.to_string().contains(".reloptions") => {
                    Some(Expr::value(Literal::Null))
                }
                (name, argument) => constant(name, argument.and_then(text_of))?,
            },
            Expr::Cast { expr: inner, data_type, .. } => cast(inner, &data_type.to_string().to_lowercase()),
            _ => None,
        })
    }
}

/// `'name'::regclass` and its kin look a number up by name, and `number::regclass::text` does the reverse.
fn cast(inner: &Expr, data_type: &str) -> Option<Expr> {
    let is_name = text_of(inner).is_some_and(|text| text.parse::<u32>().is_err());
    let is_name = is_name || matches!(inner, Expr::Value(it) if matches!(it.value, Literal::Placeholder(_)));
    match (data_type, inner) {
        ("regclass" | "regtype" | "regnamespace", _) if is_name => Some(call(&format!("to_{data_type}(x)"), inner)),
        ("text", Expr::Cast { expr: number, data_type, .. }) if text_of(number).is_none() => {
            name_of(number, &data_type.to_string())
        }
        ("name" | "\"char\"", _) => Some(call("cast(x as text)", inner)),
        _ => None,
    }
}

fn name_of(number: &Expr, data_type: &str) -> Option<Expr> {
    match data_type.to_lowercase().as_str() {
        "regclass" => Some(call("pg_relation_name(x)", number)),
        "regtype" => Some(call("format_type(x, -1)", number)),
        _ => None,
    }
}

/// `template`, with `argument` in place of its `x` if it has one.
fn call(template: &str, argument: &Expr) -> Expr {
    let parsed = Parser::new(&PostgreSqlDialect {}).try_with_sql(template).and_then(|mut parser| parser.parse_expr());
    let mut call = parsed.expect("the template is an expression");
    let _ = walk::edit_expressions(&mut call, |expr| {
        if !matches!(expr, Expr::Identifier(_)) {
            return ControlFlow::Continue(());
        }
        *expr = argument.clone();
        ControlFlow::Break(())
    });
    call
}

/// Gives each column the name that PostgreSQL would, marked if another has it.
fn name_columns(projection: &mut [SelectItem]) {
    let has_star = projection.iter().any(|item| column_name(item).is_none());
    let mut taken = HashSet::new();
    for (place, item) in projection.iter_mut().enumerate() {
        let Some(mut name) = column_name(item) else { continue };
        let is_column = matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
        let is_repeat = !taken.insert(name.clone()) || (is_column && has_star);
        if is_repeat {
            name = format!("{name}{REPEAT_MARK}{place}");
        }
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = &*item else { continue };
        // In a result, such a number shows as its name.
        let shown = match expr {
            Expr::Cast { expr: number, data_type, .. } if text_of(number).is_none() => {
                name_of(number, &data_type.to_string())
            }
            _ => None,
        };
        if is_repeat || !is_column || name == "current_schema" {
            *item = SelectItem::ExprWithAlias {
                expr: shown.unwrap_or_else(|| expr.clone()),
                alias: Ident::with_quote('"', name),
            };
        }
    }
}

/// `OPERATOR(~)` is `~`.
fn spell_out(operator: &mut BinaryOperator) {
    let BinaryOperator::PGCustomBinaryOperator(name) = operator else { return };
    *operator = match name.concat().as_str() {
        "=" => BinaryOperator::Eq,
        "~" => BinaryOperator::PGRegexMatch,
        "!~" => BinaryOperator::PGRegexNotMatch,
        _ => return,
    };
}

/// A `LIKE` pattern with a backslash, the only escape that DataFusion has, in place of `escape`.
fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut characters, mut rewritten) = (pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        if character == escape || character == '\\' {
            rewritten.push('\\');
        }
        rewritten.extend(if character == escape { characters.next() } else { Some(character) });
    }
    rewritten
}

/// The text of constants that are joined by `||`.
fn joined_text(expr: &Expr) -> Option<String> {
    match uncast(expr) {
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            Some(joined_text(left)? + &joined_text(right)?)
        }
        other => text_of(other).map(Into::into),
    }
}

fn first_argument(call: &Function) -> Option<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(first)) = list.args.first()? else { return None };
    Some(first)
}

/// The text of a constant, however it is cast.
fn text_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = uncast(expr) else { return None };
    if let Literal::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => uncast(expr),
        _ => expr,
    }
}
