//! The extended protocol: prepared statements, and portals, which are statements with values for their parameters.
//!
//! A statement is planned without its values only if the client asks about it, or leaves a parameter's type open. A
//! portal runs when it is first described or executed, so its description is that of its real result.

use std::collections::HashMap;

use ashlar_cube::arrow::datatypes::SchemaRef;
use ashlar_cube::{Session, Value};

use super::connection::Connection;
use super::fault::{BAD_STATEMENT, BROKEN_PROTOCOL, NO_SUCH_PORTAL, NO_SUCH_STATEMENT, OVER_A_LIMIT};
use super::pgwire::api::Type;
use super::pgwire::api::portal::Format;
use super::pgwire::messages::data::{NoData, ParameterDescription};
use super::pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_STATEMENT,
};
use super::rows::{self, Rows};
use super::statement::{Query, Statement, split};
use super::wire::Reply;
use super::{Fault, Result, catalog, params};

const MAX_STATEMENTS: usize = 10_000;
/// Each may hold a whole result, outside the engine's memory pool.
const MAX_PORTALS: usize = 64;

/// What a connection keeps by name. The unnamed ones have the empty name.
#[derive(Default)]
pub struct Held {
    statements: HashMap<String, Prepared>,
    portals: HashMap<String, Portal>,
}

struct Prepared {
    /// `None` for text without a statement.
    statement: Option<Statement>,
    /// The types that the client gave, with 0 for those that it left open.
    declared: Vec<u32>,
    inferred: Option<Signature>,
    /// The columns that the client was told to expect.
    promised: Option<SchemaRef>,
}

/// What can be known of a statement before it has values.
#[derive(Clone, Default)]
pub struct Signature {
    /// By number, from 1.
    pub params: HashMap<u16, Option<Type>>,
    pub columns: Option<SchemaRef>,
}

struct Portal {
    statement: Option<Statement>,
    promised: Option<SchemaRef>,
    formats: Format,
    /// Taken when it runs.
    params: Option<Vec<Value>>,
    rows: Option<Rows>,
}

impl Held {
    pub fn close_portals(&mut self) {
        self.portals.clear();
    }

    /// Forgets one statement, or all.
    pub fn forget(&mut self, name: Option<&str>) {
        self.statements.retain(|held, _| name.is_some_and(|name| name != held));
    }

    fn statement(&mut self, name: &str) -> Result<&mut Prepared> {
        self.statements.get_mut(name).ok_or_else(|| Fault::new(NO_SUCH_STATEMENT, format!("`{name}` is not prepared")))
    }

    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| Fault::new(NO_SUCH_PORTAL, format!("`{name}` is no open portal")))
    }
}

impl Prepared {
    fn param_count(&self) -> usize {
        let last = self.inferred.as_ref().and_then(|signature| signature.params.keys().max());
        self.declared.len().max(last.map_or(0, |&number| number.into()))
    }

    fn declared_type(&self, place: usize) -> Option<u32> {
        self.declared.get(place).copied().filter(|&oid| oid != 0 && oid != Type::UNKNOWN.oid())
    }

    /// The client's choice, or else the statement's, or else text.
    fn param_type(&self, place: usize) -> u32 {
        let inferred = || self.inferred.as_ref()?.params.get(&u16::try_from(place + 1).ok()?)?.as_ref().map(Type::oid);
        self.declared_type(place).or_else(inferred).unwrap_or(Type::TEXT.oid())
    }
}

impl Connection {
    pub async fn parse(&mut self, parse: Parse) -> Result<()> {
        let mut statements = split(&parse.query)?;
        if statements.len() > 1 {
            return Err(Fault::new(BAD_STATEMENT, "prepare one statement at a time"));
        }
        let prepared =
            Prepared { statement: statements.pop(), declared: parse.type_oids, inferred: None, promised: None };
        keep(&mut self.held.statements, parse.name, prepared, MAX_STATEMENTS, "prepared statements")?;
        self.wire.queue(Reply::ParseComplete(ParseComplete::new())).await
    }

    pub async fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.statement_name.unwrap_or_default();
        let prepared = self.held.statement(&name)?;
        if (0..bind.parameters.len()).any(|place| prepared.declared_type(place).is_none()) {
            // A statement that can't be planned without its values may still run with them, as text.
            match self.infer(&name).await {
                Err(fault) if fault.fatal => return Err(fault),
                _ => {}
            }
        }
        let prepared = self.held.statement(&name)?;
        let (given, needed) = (bind.parameters.len(), prepared.param_count());
        if given < needed {
            return Err(Fault::new(BROKEN_PROTOCOL, format!("the statement has {needed} parameters, not {given}")));
        }
        let formats = format(bind.parameter_format_codes);
        let read = |(place, bytes): (usize, Option<&[u8]>)| {
            params::read(place + 1, prepared.param_type(place), rows::format_at(&formats, place)?, bytes)
        };
        let params = bind.parameters.iter().map(Option::as_deref).enumerate().map(read).collect::<Result<_>>()?;
        let portal = Portal {
            statement: prepared.statement.clone(),
            promised: prepared.promised.clone(),
            formats: format(bind.result_column_format_codes),
            params: Some(params),
            rows: None,
        };
        keep(&mut self.held.portals, bind.portal_name, portal, MAX_PORTALS, "open portals")?;
        self.wire.queue(Reply::BindComplete(BindComplete::new())).await
    }

    pub async fn describe(&mut self, describe: Describe) -> Result<()> {
        let name = describe.name.unwrap_or_default();
        let columns = if describe.target_type == TARGET_TYPE_BYTE_STATEMENT {
            let columns = self.infer(&name).await?.columns;
            let prepared = self.held.statement(&name)?;
            prepared.promised = columns.clone();
            let types = (0..prepared.param_count()).map(|place| prepared.param_type(place)).collect();
            self.wire.queue(Reply::ParameterDescription(ParameterDescription::new(types))).await?;
            columns.map(|schema| Rows::none(schema).map(|rows| rows.description())).transpose()?
        } else {
            let mut portal = self.held.take_portal(&name)?;
            match &portal.statement {
                Some(Statement::Command(command)) if command.columns().is_none() => {}
                _ => self.start(&mut portal).await?,
            }
            self.held.portals.entry(name).or_insert(portal).rows.as_ref().map(Rows::description)
        };
        self.wire.queue(columns.unwrap_or(Reply::NoData(NoData::new()))).await
    }

    pub async fn execute(&mut self, execute: Execute) -> Result<()> {
        let name = execute.name.unwrap_or_default();
        let mut portal = self.held.take_portal(&name)?;
        self.start(&mut portal).await?;
        let most = usize::try_from(execute.max_rows).ok().filter(|&rows| rows > 0).unwrap_or(usize::MAX);
        let sent = match &mut portal.rows {
            Some(rows) => rows.send(&mut self.wire, most).await?,
            None => 0,
        };
        if sent == most {
            self.wire.queue(Reply::PortalSuspended(PortalSuspended::new())).await?;
        } else {
            self.complete(portal.statement.as_ref(), sent).await?;
        }
        self.held.portals.insert(name, portal);
        Ok(())
    }

    pub async fn close(&mut self, close: Close) -> Result<()> {
        let name = close.name.unwrap_or_default();
        if close.target_type == TARGET_TYPE_BYTE_STATEMENT {
            self.held.statements.remove(&name);
        } else {
            self.held.portals.remove(&name);
        }
        self.wire.queue(Reply::CloseComplete(CloseComplete::new())).await
    }

    /// Runs a portal, unless it has run.
    async fn start(&mut self, portal: &mut Portal) -> Result<()> {
        if let (Some(statement), Some(params)) = (&portal.statement, portal.params.take())
            && let Some(mut batch) = self.run(statement, params).await?
        {
            if let Some(promised) = &portal.promised {
                batch = rows::conform(&batch, promised)?;
            }
            portal.rows = Some(Rows::new(batch, &portal.formats)?);
        }
        Ok(())
    }

    /// Plans a prepared statement without values, unless that has been done.
    async fn infer(&mut self, name: &str) -> Result<Signature> {
        let prepared = self.held.statement(name)?;
        let signature = match (prepared.inferred.clone(), prepared.statement.clone()) {
            (Some(known), _) => known,
            (_, Some(Statement::Query(Query::Data(text)))) => {
                self.work(move |session, _| signature(&session, &text)).await?
            }
            (_, Some(Statement::Query(Query::Catalog(tokens)))) => {
                let (user, settings) = (self.user.clone(), self.settings.clone());
                self.work(move |_, stop| catalog::signature(&user, &settings, &tokens, stop)).await?
            }
            (_, Some(Statement::Command(command))) => Signature { columns: command.columns(), ..Signature::default() },
            _ => Signature::default(),
        };
        self.held.statement(name)?.inferred = Some(signature.clone());
        Ok(signature)
    }
}

fn signature(session: &Session, text: &str) -> Result<Signature> {
    let signature = session.prepare_sql(text)?;
    let numbered = |(name, kind): (String, Option<_>)| Some((name.parse().ok()?, kind.map(params::wire_type)));
    Ok(Signature {
        params: signature.params.into_iter().filter_map(numbered).collect(),
        columns: Some(signature.schema),
    })
}

fn keep<T>(held: &mut HashMap<String, T>, name: Option<String>, value: T, max: usize, what: &str) -> Result<()> {
    let name = name.unwrap_or_default();
    if held.len() >= max && !held.contains_key(&name) {
        return Err(Fault::new(OVER_A_LIMIT, format!("a connection may have at most {max} {what}; close some")));
    }
    held.insert(name, value);
    Ok(())
}

/// No code means text, and one code holds for every place.
fn format(codes: Vec<i16>) -> Format {
    match codes[..] {
        [] => Format::UnifiedText,
        [code] => code.into(),
        _ => Format::Individual(codes),
    }
}
