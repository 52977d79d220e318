//! The start of a connection: a cancel request, or a name and SCRAM's proof that the client knows its password.

use std::sync::Arc;

use super::codec::{self, Part};
use super::fault::{BROKEN_PROTOCOL, NOT_ADMITTED, WRONG_PASSWORD};
use super::pgwire::api::auth::sasl::scram::ScramServerAuth;
use super::pgwire::api::auth::sasl::{SCRAM_SHA_256_METHOD, SCRAM_SHA_256_PLUS_METHOD};
use super::pgwire::messages::ProtocolVersion;
use super::pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, PasswordMessageFamily};
use super::settings::Settings;
use super::wire::{Message, Reply, Wire};
use super::{Fault, Result};
use crate::server::Shared;
use crate::users::{REFUSAL_DELAY, User};

/// The user, and the settings that the client starts with. `None` if it only came to cancel.
pub async fn sign_in(wire: &mut Wire, shared: &Shared) -> Result<Option<(Arc<User>, Settings)>> {
    let startup = match wire.receive().await? {
        Message::Startup(startup) => startup,
        // Most clients send these without TLS, whatever their connection has.
        Message::CancelRequest(request) => {
            if let Some(secret) = request.secret_key.as_i32() {
                shared.cancel_keys.present((request.pid, secret));
            }
            return Ok(None);
        }
        _ => return Err(out_of_turn()),
    };
    if shared.tls.is_some() && !wire.is_secure {
        return Err(Fault::new(NOT_ADMITTED, "this server needs TLS; connect with sslmode=verify-full"));
    }
    let extensions: Vec<_> = startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        let ours = NegotiateProtocolVersion::new(ProtocolVersion::PROTOCOL3_0.into(), extensions);
        wire.queue(Reply::NegotiateProtocolVersion(ours)).await?;
    }

    let name = startup.parameters.get("user").map_or("", String::as_str);
    let proved = prove(wire, shared, name).await?;
    let Some(user) = shared.users.by_name(name).filter(|_| proved) else {
        shared.postgres.failed_sign_ins.add_one();
        tokio::time::sleep(REFUSAL_DELAY).await;
        // Clients look for these words, to ask for the password again.
        return Err(Fault::new(WRONG_PASSWORD, format!("password authentication failed for user \"{name}\"")));
    };
    wire.trust();
    wire.queue(Reply::Authentication(Authentication::Ok)).await?;
    Ok(Some((user.clone(), Settings::new(user.session.clone(), &startup.parameters)?)))
}

/// Whether the client knows the password of `name`.
async fn prove(wire: &mut Wire, shared: &Shared, name: &str) -> Result<bool> {
    let mut scram = ScramServerAuth::new();
    let mut methods = vec![SCRAM_SHA_256_METHOD.to_owned()];
    // Not every kind of certificate has a hash to bind the proof to.
    if shared.tls.as_ref().is_some_and(|tls| scram.configure_certificate(&tls.pem).is_ok()) {
        methods.insert(0, SCRAM_SHA_256_PLUS_METHOD.into());
    }
    let first = ask(wire, Authentication::SASL(methods), &[Part::Text, Part::Value])
        .await?
        .into_sasl_initial_response()?
        .data
        .unwrap_or_default();
    let (challenge, scram) = scram.on_client_first_message(&first, shared.users.scram_secret(name))?;
    let proof = ask(wire, Authentication::SASLContinue(challenge.into()), &[]).await?.into_sasl_response()?;
    let Ok(signature) = scram.on_client_final_message(&proof.data) else { return Ok(false) };
    wire.queue(Reply::Authentication(Authentication::SASLFinal(signature.into()))).await?;
    Ok(true)
}

async fn ask(wire: &mut Wire, question: Authentication, shape: &[Part]) -> Result<PasswordMessageFamily> {
    wire.send(Reply::Authentication(question)).await?;
    match wire.receive().await? {
        Message::PasswordMessageFamily(PasswordMessageFamily::Raw(body)) => {
            codec::check(&body, shape).map(|()| PasswordMessageFamily::Raw(body))
        }
        _ => Err(out_of_turn()),
    }
}

fn out_of_turn() -> Fault {
    Fault::new(BROKEN_PROTOCOL, "sign in first")
}
